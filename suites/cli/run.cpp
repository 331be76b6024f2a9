#include <algorithm>

#include <fmt/core.h>

#include "suites/catalogue.hpp"
#include "suites/cli/selection.hpp"
#include "suites/harness/report.hpp"

namespace qc {
namespace {

/// Whether the run shows that an entry's bug is gone: by its witness, or else by all its cases.
bool now_passes(const ExpectedFailure& entry, const std::vector<PropertyResult>& results,
                Implementation& implementation) {
  if (entry.witness) {
    const auto& [id, params] = *entry.witness;
    const auto ran = std::ranges::find(results, id, &PropertyResult::id);
    if (ran == results.end() || ran->passed + ran->failed + ran->expected_failures() == 0)
      return false;
    const CaseResult result = run_case(property_named(id), params, implementation);
    return !result.failure && !result.skipped_because;
  }
  const auto in_any = [&](auto PropertyResult::* entries) {
    return std::ranges::any_of(
        results, [&](const PropertyResult& result) { return (result.*entries).contains(&entry); });
  };
  return in_any(&PropertyResult::passed_despite) && !in_any(&PropertyResult::failed_as_expected);
}

std::vector<std::string> stale_entries(const RunOptions& options,
                                       const std::vector<PropertyResult>& results,
                                       Implementation& implementation) {
  std::vector<std::string> stale;
  for (const ExpectedFailure& entry : options.expected) {
    if (entry.expired()) {
      stale.push_back(
          fmt::format("the expected failure {} expired on {}", entry.link, entry.expires));
    } else if (entry.applies_to(implementation.declaration()) &&
               now_passes(entry, results, implementation)) {
      stale.push_back(
          fmt::format("the expected failure {} now passes; remove its entry", entry.link));
    }
  }
  return stale;
}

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
    return joined({implementation_.options(), selection_.options()});
  }

  ExitStatus run(const Output& output) override {
    const RunOptions options = selection_.run_options();
    const std::vector<const Property*> properties = selection_.properties();
    Implementation implementation(implementation_.applied_to(selection_.defaults()));
    output.text(fmt::format("{}; {} tier, seed {}\n\n", describe(implementation), selection_.tier(),
                            options.seed));

    std::vector<PropertyResult> results;
    JsonValue details = JsonValue::list();
    for (const Property* property : properties) {
      PropertyResult& result = results.emplace_back(
          run_property(*property, suite_of(property->id).properties, implementation, options));
      for (Finding& finding : result.findings) selection_.save(finding, implementation.spec());
      output.text(to_text(result));
      details.push(to_json(result));
    }
    const std::vector<std::string> stale = stale_entries(options, results, implementation);
    for (const std::string& complaint : stale) output.text("\nFAILED: " + complaint + "\n");

    const RunTotals totals(results);
    output.text("\n" + to_text(totals));
    output.json(JsonValue::object({{"implementation", describe(implementation)},
                                   {"tier", selection_.tier()},
                                   {"seed", options.seed},
                                   {"passed", totals.passed},
                                   {"failed", totals.failed},
                                   {"skipped", totals.skipped},
                                   {"expected_failures", totals.expected_failures},
                                   {"stale_entries", JsonValue::list_of(stale)},
                                   {"properties", details}}));
    if (totals.failed > 0 || totals.missed_edges > 0 || !stale.empty()) return ExitStatus::kFailed;
    return totals.judged > 0 ? ExitStatus::kHeld : ExitStatus::kNothingRan;
  }

 private:
  ImplementationOptions implementation_;
  Selection selection_;
};

const RegisteredCommand kRegistered(make_command<RunCommand>);

}  // namespace
}  // namespace qc
