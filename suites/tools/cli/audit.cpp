#include <algorithm>

#include <fmt/core.h>

#include "references/base/input_error.hpp"
#include "references/base/text.hpp"
#include "suites/tools/audit/checks.hpp"
#include "suites/tools/cli/command.hpp"

namespace qc {
namespace {

/// An engine builds the whole model to answer.
constexpr double kEngineTimeoutSeconds = 900;
constexpr Index kMostRanks = 1 << 16;

audit::ModuleCounts check_folder(const std::string& path, audit::Ranks ranks,
                                 const ImplementationSpec& engine, audit::Findings& findings) try {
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
            "Report where a checkpoint's config, index and tensor headers disagree",
            {"audit ./model", "audit ./model --tp 8 --ep 2", "audit ./model --impl vllm@./venv",
             "audit DeepSeek-V3/config.json --json"}};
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
    engine_.add_to(app);
    remove_options(app, {"--bugs", "--numerics"});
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
    const auto [packed, plain] = gguf ? audit::check_gguf(GgufFile(*gguf), ranks, findings)
                                      : check_folder(path_, ranks, engine, findings);
    const Index errors = findings.count(audit::Severity::kError);
    const Index warnings = findings.count(audit::Severity::kWarning);
    output.text(fmt::format("{}{}{} quantized and {} float modules: {}, {}\n", findings.text(),
                            errors + warnings > 0 ? "\n" : "", packed, plain,
                            counted(errors, "error"), counted(warnings, "warning")));
    const std::vector<std::string> unchecked = findings.unchecked();
    const bool undecided = errors == 0 && !unchecked.empty();
    if (undecided) output.text("Not a pass: see the findings marked not-checked.\n");
    Json report{{"errors", errors},
                {"warnings", warnings},
                {"quantized_modules", packed},
                {"float_modules", plain},
                {"not_checked", unchecked}};
    output.json(merged(report, {{"findings", findings.json()}}));
    if (undecided) return ExitStatus::kNothingRan;
    return errors > 0 ? ExitStatus::kFailed : ExitStatus::kHeld;
  }

 private:
  ImplementationOptions engine_;
  std::string path_;
  Index tp_ = 1;
  Index ep_ = 1;
};

const RegisteredCommand kRegistered(make_command<AuditCommand>);

}  // namespace
}  // namespace qc
