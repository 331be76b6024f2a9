#include <algorithm>

#include <fmt/core.h>

#include "references/base/input_error.hpp"
#include "references/base/text.hpp"
#include "suites/tools/audit/checks.hpp"
#include "suites/tools/audit/values/value_checks.hpp"
#include "suites/tools/cli/command.hpp"
#include "suites/tools/cli/status_line.hpp"

namespace qc {
namespace {

/// An engine builds the whole model to answer.
constexpr double kEngineTimeoutSeconds = 900;
constexpr Index kMostRanks = 1 << 16;

constexpr const char* kValuesLeftOut =
    "No value was read, so NaNs, infinities, unusable scales, zero points, group indices and "
    "weights that are all zero were not looked for.";

/// Reads a checkpoint's values, unless told not to, and shows how far it has come.
class ValuePass {
 public:
  explicit ValuePass(bool wanted) : wanted_(wanted) {}

  void run(const std::function<void(audit::ReadProgress&)>& check) {
    if (!wanted_) return;
    StatusLine line;
    audit::ReadProgress progress([&](Index done, Index total) {
      const auto gigabytes = [](Index bytes) { return static_cast<double>(bytes) / 1e9; };
      line.show(gigabytes(done) / gigabytes(total), [&] {
        return fmt::format("read {:.1f} of {:.1f} GB", gigabytes(done), gigabytes(total));
      });
    });
    check(progress);
    bytes_read_ = progress.total();
  }
  Index bytes_read() const { return bytes_read_; }

 private:
  bool wanted_;
  Index bytes_read_ = 0;
};

audit::ModuleCounts check_file(const std::filesystem::path& path, audit::Ranks ranks,
                               ValuePass& values, audit::Findings& findings) {
  const GgufFile file(path);
  const audit::ModuleCounts counts = audit::check_gguf(file, ranks, findings);
  values.run([&](auto& progress) { audit::check_gguf_values(file, progress, findings); });
  return counts;
}

audit::ModuleCounts check_folder(const std::string& path, audit::Ranks ranks,
                                 const ImplementationSpec& engine, ValuePass& values,
                                 audit::Findings& findings) try {
  const ModelConfig config(path);
  if (!config.stands_alone()) audit::check_encodings(config.directory(), findings);
  const audit::Model model(config, ranks, findings);
  for (const auto check : {audit::check_completeness, audit::check_exclusions, audit::check_fusions,
                           audit::check_tensors, audit::check_splits, audit::check_entries}) {
    check(model, findings);
  }
  if (!engine.name.empty()) {
    Implementation started(engine);
    audit::check_engine(model, config.directory(), started, findings);
  }
  values.run([&](auto& progress) { audit::check_values(model, config, progress, findings); });

  const auto stored_as = [&](audit::Storage storage) {
    return std::ranges::count(model.modules, storage, &audit::Module::storage);
  };
  return {stored_as(audit::Storage::kPacked), stored_as(audit::Storage::kFloat)};
} catch (const EncodingError& error) {
  audit::report_encoding(error, findings);
  findings.not_checked("Without that file, no module is checked.");
  return {};
}

class AuditCommand final : public Command {
 public:
  Help help() const override {
    return {"audit",
            "Find the faults in a checkpoint's config, tensors and values",
            {"audit ./model", "audit ./model --headers-only --tp 8 --ep 2",
             "audit ./model --impl vllm@./venv", "audit DeepSeek-V3/config.json --json"}};
  }

  void add_options(CLI::App& app) override {
    app.add_option("PATH", path_,
                   "A checkpoint's folder, its Hugging Face cache folder, a config, or a GGUF file")
        ->required();
    app.add_option("--tp", tp_, "Check the split over N tensor-parallel ranks")
        ->type_name("N")
        ->check(count_up_to(kMostRanks));
    app.add_option("--ep", ep_, "Check the split of the experts over N of those ranks")
        ->type_name("N")
        ->check(count_up_to(kMostRanks));
    app.add_flag("--headers-only", headers_only_,
                 "Read no weights or scales: quick at any size, but blind to damaged values");
    engine_.add_to(app);
    remove_options(app, {"--bugs", "--numerics", "--emulate"});
  }

  ExitStatus run(const Output& output) override {
    const audit::Ranks ranks{tp_, ep_};
    audit::Findings findings;
    const std::optional<std::filesystem::path> gguf = gguf_file_at(path_);
    const ImplementationSpec engine =
        engine_.applied_to({.name = "", .timeout_seconds = kEngineTimeoutSeconds});
    if (!engine_.has_name() && !(engine.mutants.empty() && engine.options.empty())) {
      throw InputError("--mutant and --set need --impl");
    }
    if (gguf && engine_.has_name())
      throw InputError(*gguf, "states each tensor's type, so --impl has nothing to decide");
    ValuePass values(!headers_only_);
    const auto [packed, plain] = gguf ? check_file(*gguf, ranks, values, findings)
                                      : check_folder(path_, ranks, engine, values, findings);
    std::vector<std::string> left_out;
    if (values.bytes_read() == 0) left_out.emplace_back(kValuesLeftOut);
    const Index errors = findings.count(audit::Severity::kError);
    const Index warnings = findings.count(audit::Severity::kWarning);
    output.text(findings.text() + (errors + warnings > 0 ? "\n" : ""));
    if (headers_only_) output.text(fmt::format("--headers-only: {}\n", kValuesLeftOut));
    output.text(fmt::format("{} quantized and {} float modules: {}, {}\n", packed, plain,
                            counted(errors, "error"), counted(warnings, "warning")));
    const std::vector<std::string> unchecked = findings.unchecked();
    const bool undecided = errors == 0 && !unchecked.empty();
    if (undecided) output.text("Not a pass: see the findings marked not-checked.\n");
    Json report{
        {"errors", errors},       {"warnings", warnings},     {"quantized_modules", packed},
        {"float_modules", plain}, {"not_checked", unchecked}, {"bytes_read", values.bytes_read()},
        {"left_out", left_out}};
    output.json(merged(report, {{"findings", findings.json()}}));
    if (undecided) return ExitStatus::kNothingRan;
    return errors > 0 ? ExitStatus::kFailed : ExitStatus::kHeld;
  }

 private:
  ImplementationOptions engine_;
  std::string path_;
  Index tp_ = 1;
  Index ep_ = 1;
  bool headers_only_ = false;
};

const RegisteredCommand kRegistered(make_command<AuditCommand>);

}  // namespace
}  // namespace qc
