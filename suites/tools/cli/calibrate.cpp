#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/report/finding_text.hpp"
#include "suites/harness/run/bug_record.hpp"
#include "suites/harness/run/jobs/job_count.hpp"
#include "suites/harness/run/looser_numerics.hpp"
#include "suites/harness/worker/emulation.hpp"
#include "suites/harness/worker/interruption.hpp"
#include "suites/tools/cli/command.hpp"
#include "suites/tools/mutation/gate.hpp"

namespace qc {
namespace {

struct Attempt {
  std::optional<Finding> failure;
  /// In its place, what the test of gain found.
  std::string bias;
  /// The suites in which some case was judged.
  std::set<std::string> suites;
  std::map<std::string, bool> was_checked;
  InterpreterUse interpreter;
};

Attempt attempt(const std::vector<const Property*>& properties, Implementation& implementation,
                const RunOptions& options) {
  Attempt outcome;
  for (const Property* property : properties) {
    const PropertyResult result = run_property(*property, implementation, options);
    if (!result.findings.empty()) return {result.findings.front()};
    if (!result.bias().empty())
      return {.bias = property->id + ", in the test of gain of " + result.bias()};
    outcome.was_checked[property->id] = result.was_checked();
    add_to(outcome.interpreter.executed, result.instructions);
    for (const auto& [reason, cases] : result.skips) outcome.interpreter.add_skips(reason, cases);
    if (result.passed > result.declined) outcome.suites.insert(suite_of(property->id).id);
  }
  return outcome;
}

/// The properties of these suites in which a bug shows, unless it shows in more than its numbers.
std::vector<const Property*> numeric_tests_of(const BugRecord& bug, const Declaration& builtin,
                                              const std::set<std::string>& suites) {
  std::vector<const Property*> properties;
  for (const BugRecord::RedTest& test : bug.red) {
    if (!suites.contains(suite_of(test.property).id) || !test.can_fail_on(builtin)) continue;
    if (test.kind != FailureKind::kWrongValues) return {};
    properties.push_back(&property_named(test.property));
  }
  return properties;
}

class CalibrateCommand final : public Command {
 public:
  Help help() const override {
    return {"calibrate",
            "Find the tightest numerics preset that an implementation passes",
            {"calibrate --impl ./my_kernels.so",
             "calibrate --impl my_moe.py --suite moe --tier standard"}};
  }

  void add_options(CLI::App& app) override {
    implementation_.add_to(app);
    remove_options(app, {"--mutant", "--bugs", "--numerics"});
    selection_.add_to(app);
  }

  ExitStatus run(const Output& output) override {
    RunOptions options = selection_.run_options();
    options.first_failure_only = true;
    const std::vector<const Property*> properties = selection_.properties();
    catch_interruptions();
    const ImplementationSpec spec = selection_.implementation(implementation_);
    Implementation implementation(spec);
    output.text(fmt::format("{}; {} tier, seed {}\n\n", describe(implementation), selection_.tier(),
                            options.seed));

    Attempt last;
    for (const std::string& preset : numerics_candidates()) {
      implementation.judge_by(preset);
      last = attempt(properties, implementation, options);
      if (!last.bias.empty()) {
        output.text(printable(fmt::format("{:<15} fails {}\n", preset, last.bias)));
        continue;
      }
      if (!last.failure) {
        if (!spec.emulate.empty()) last.interpreter.require_checked();
        require_checked(options.named, last.was_checked);
        output.json(marked_if_emulated(conclude(preset, last.suites, options, output), spec));
        return ExitStatus::kHeld;
      }
      output.text(fmt::format("{:<15} fails {}\n", preset, last.failure->property));
      // A looser bound cures nothing else.
      if (last.failure->failure.kind != FailureKind::kWrongValues) break;
    }
    output.text("\nNo preset passes, so this is a bug and not rounding.\n");
    if (!last.failure) {
      output.json(marked_if_emulated({{"preset", Json()}, {"bias", last.bias}}, spec));
      return ExitStatus::kFailed;
    }
    selection_.save(*last.failure, implementation.spec());
    output.text("\n" + to_text(*last.failure));
    output.json(
        marked_if_emulated({{"preset", Json()}, {"failure", to_json(*last.failure)}}, spec));
    return ExitStatus::kFailed;
  }

 private:
  /// Runs the known bugs, in the built-in implementation, under the preset. Gives the JSON.
  static Json conclude(const std::string& preset, const std::set<std::string>& suites,
                       const RunOptions& options, const Output& output) {
    if (suites.empty()) throw Unavailable("the implementation offers nothing that was selected");
    output.text(fmt::format("{:<15} passes\n\nDeclare numerics as '{}'.\n", preset, preset));

    const Declaration builtin = Implementation({}).declaration();
    std::vector<BugRecord> bugs = known_bugs();
    std::erase_if(
        bugs, [&](const BugRecord& bug) { return numeric_tests_of(bug, builtin, suites).empty(); });
    const RunOptions generated{
        .tier = options.tier, .seed = options.seed, .first_failure_only = true};
    const auto is_missed = [&](Index bug) {
      Implementation with_bug({.mutants = {bugs[bug].id}, .numerics = preset});
      const Attempt seen =
          attempt(numeric_tests_of(bugs[bug], builtin, suites), with_bug, generated);
      return Json(!seen.failure && seen.bias.empty());
    };
    const Index tried = std::ssize(bugs);
    std::set<std::string> missed;
    in_jobs(tried, JobCount({}, {}, generated).settled(false), is_missed,
            [&](Index bug, const JsonView& answer) {
              if (answer.boolean()) missed.insert(bugs[bug].id);
            });
    output.text(fmt::format("Of {} known bugs that show only in the numbers, it would miss {}.\n",
                            tried,
                            missed.empty() ? "none" : fmt::format("{}", fmt::join(missed, ", "))));
    return Json::object({{"preset", preset}, {"bugs_tried", tried}, {"missed", missed}});
  }

  ImplementationOptions implementation_;
  Selection selection_;
};

const RegisteredCommand kRegistered(make_command<CalibrateCommand>);

}  // namespace
}  // namespace qc
