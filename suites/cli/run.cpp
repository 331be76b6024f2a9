#include <algorithm>
#include <random>

#include <fmt/core.h>

#include "suites/catalogue.hpp"
#include "suites/cli/command.hpp"
#include "suites/harness/case_file.hpp"
#include "suites/harness/report.hpp"

namespace qc {
namespace {

constexpr EnumNames<Tier, 4> kTierNames("tier", "quick", "standard", "comprehensive", "full");
/// A real layer takes far longer to load and to emulate than a generated one.
constexpr double kCheckpointTimeoutSeconds = 900;

class RunCommand final : public Command {
 public:
  Help help() const override {
    return {"run",
            "Check an implementation on generated cases, or on a checkpoint",
            {"run --suite moe", "run --impl ./my_kernels.so --tier standard",
             "run --checkpoint ./Qwen3-30B-A3B-w4a16",
             "run --suite moe --mutant rdna3-moe-n-first-layout"}};
  }

  std::vector<Option> options() override {
    std::vector<Option> all = implementation_.options();
    all.insert(all.end(),
               {
                   {"--suite NAME", &selection_,
                    "A suite, or one property such as moe.probes. Default: all"},
                   {"--tier TIER", &tier_, "quick (the default), standard, comprehensive or full"},
                   {"--seed N", &seed_, "Default: a fresh one, which is printed"},
                   {"--cases N", &cases_, "Cases for each property, in place of the tier's number"},
                   {"--checkpoint PATH", &checkpoint_,
                    "Check this checkpoint's layers, not generated ones"},
                   {"--save DIR", &save_directory_,
                    "Where failing cases go. Default: quantcheck-failures"},
               });
    return all;
  }

  ExitStatus run(const Output& output) override {
    if (cases_.value_or(1) < 1) throw InputError("--cases must be at least 1");
    const RunOptions options{kTierNames.parse(tier_), seed_.value_or(std::random_device()()),
                             cases_, checkpoint_};
    const std::vector<const Property*> properties = selected_properties();
    ImplementationSpec defaults;
    if (!checkpoint_.empty()) defaults.timeout_seconds = kCheckpointTimeoutSeconds;
    Implementation implementation(implementation_.applied_to(defaults));
    output.text(
        fmt::format("{}; {} tier, seed {}\n\n", describe(implementation), tier_, options.seed));

    std::vector<PropertyResult> results;
    JsonValue details = JsonValue::list();
    for (const Property* property : properties) {
      PropertyResult& result = results.emplace_back(
          run_property(*property, suite_of(property->id).properties, implementation, options));
      for (Finding& finding : result.findings) save(finding, implementation.spec());
      output.text(to_text(result));
      details.push(to_json(result));
    }

    const RunTotals totals(results);
    output.text("\n" + to_text(totals));
    output.json(JsonValue::object({{"implementation", describe(implementation)},
                                   {"tier", tier_},
                                   {"seed", options.seed},
                                   {"passed", totals.passed},
                                   {"failed", totals.failed},
                                   {"skipped", totals.skipped},
                                   {"properties", details}}));
    if (totals.failed > 0 || totals.missed_edges > 0) return ExitStatus::kFailed;
    return totals.judged > 0 ? ExitStatus::kHeld : ExitStatus::kNothingRan;
  }

 private:
  std::vector<const Property*> selected_properties() const {
    for (const std::string& name : selection_) {
      if (name != suite_of(name).id) property_named(name);
    }
    const auto named = [&](const std::string& id) {
      return std::ranges::count(selection_, id) != 0;
    };
    std::vector<const Property*> selected;
    for (const Suite& suite : all_suites()) {
      for (const Property& property : suite.properties) {
        const bool wanted = selection_.empty() || named(suite.id) || named(property.id);
        if (wanted && property.reads_checkpoint != checkpoint_.empty())
          selected.push_back(&property);
      }
    }
    if (!selected.empty()) return selected;
    throw InputError(checkpoint_.empty() ? "that property needs --checkpoint"
                                         : "nothing selected reads a checkpoint");
  }

  /// A case that cannot be saved is still a failure, and is still shown.
  void save(Finding& finding, const ImplementationSpec& spec) const {
    try {
      finding.file = save_case(save_directory_, finding, spec);
    } catch (const std::exception& error) {
      fmt::print(stderr, "quantcheck: the case was not saved: {}\n", error.what());
    }
  }

  ImplementationOptions implementation_;
  std::vector<std::string> selection_;
  std::string tier_ = "quick";
  std::optional<Index> seed_;
  std::optional<Index> cases_;
  std::string checkpoint_;
  std::string save_directory_ = "quantcheck-failures";
};

const RegisteredCommand kRegistered(make_command<RunCommand>);

}  // namespace
}  // namespace qc
