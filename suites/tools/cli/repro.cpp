#include <algorithm>
#include <vector>

#include <fmt/core.h>

#include "references/base/lookup.hpp"
#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/report/finding_text.hpp"
#include "suites/harness/run/bug_record.hpp"
#include "suites/harness/worker/interruption.hpp"
#include "suites/tools/cli/repro_change.hpp"

namespace qc {
namespace {

std::string outcome_of(const CaseResult& result) {
  if (result.failure) {
    const std::optional<Cause>& cause = result.failure->diagnosis.cause;
    return fmt::format("{}: {}{}", kFailureNames(result.failure->kind), result.failure->what(),
                       cause ? "\nlikely cause: " + cause->words : "");
  }
  return result.skipped_because ? "skipped: " + *result.skipped_because : "passed";
}

class ReproCommand final : public Command {
 public:
  Help help() const override {
    return {"repro",
            "Show a known bug, or a change of your own, red and then green",
            {"repro rdna3-moe-n-first-layout", "repro --all",
             "repro --red ./before.so --green ./after.so --suite moe",
             "repro --red aiter@./main --green aiter@./fix --suite fp8"}};
  }

  std::vector<Option> options() override {
    const std::vector<Option> own{
        {"BUG", &ids_, "Bugs from `list bugs`"},
        {"--all", &all_, "Every known bug, or with --suite, those of that suite"},
        {"--red IMPL", &red_, "The implementation before a change. --mutant applies to it alone"},
        {"--green IMPL", &green_, "The implementation after it"},
    };
    return joined({own, implementation_.options(), selection_.options()});
  }

  ExitStatus run(const Output& output) override {
    const int forms = (all_ ? 1 : 0) + (ids_.empty() ? 0 : 1) + (red_.empty() ? 0 : 1);
    if (forms != 1 || red_.empty() != green_.empty()) {
      throw InputError("repro takes bugs, or --all, or both --red and --green");
    }
    catch_interruptions();
    if (red_.empty()) return reproduce_known_bugs(output);

    if (implementation_.has_name()) throw InputError("--red and --green take the place of --impl");
    require_implementation(red_);
    require_implementation(green_);
    ImplementationSpec red = implementation_.applied_to(selection_.defaults());
    ImplementationSpec green = red;
    red.name = red_;
    green.name = green_;
    green.mutants.clear();
    return reproduce_change(red, green, selection_, output);
  }

 private:
  /// Each has only its tests of the selected suites.
  std::vector<BugRecord> chosen_bugs() const {
    const std::vector<BugRecord>& catalogue = implementation_.bugs();
    std::vector<BugRecord> bugs = all_ ? catalogue : std::vector<BugRecord>();
    for (const std::string& id : ids_) bugs.push_back(find_by_id(catalogue, id, "bug"));
    for (BugRecord& bug : bugs) {
      std::erase_if(bug.red, [&](const auto& test) { return !selection_.includes(test.property); });
      if (bug.red.empty() && !all_)
        throw InputError(bug.id + " names no test of the selected suites");
    }
    std::erase_if(bugs, [](const BugRecord& bug) { return bug.red.empty(); });
    for (const std::string& name : selection_.names()) {
      const auto is_named = [&](const auto& test) { return selects(name, test.property); };
      const auto shows = [&](const BugRecord& bug) {
        return std::ranges::any_of(bug.red, is_named);
      };
      if (std::ranges::none_of(bugs, shows)) throw Unavailable("no bug names a test of " + name);
    }
    return bugs;
  }

  ExitStatus reproduce_known_bugs(const Output& output) const {
    if (selection_.draws_cases()) {
      throw InputError(
          "a bug is shown on its stored witnesses. For --tier, --cases, --checkpoint, "
          "--shapes-from or --expect, use: repro --red builtin --green builtin --mutant BUG");
    }
    selection_.properties();  // Refuses a mistyped --suite.
    const std::vector<BugRecord> bugs = chosen_bugs();
    Implementation green(implementation_.applied_to({}));
    output.text(describe(green) + "\n\n");
    Json results = Json::array();
    Index reproduced = 0;
    for (const BugRecord& bug : bugs) reproduced += reproduce(bug, green, output, results) ? 1 : 0;

    output.text(fmt::format("{} of {} bugs went red, then green\n", reproduced, bugs.size()));
    output.json(Json{{"reproduced", reproduced}, {"bugs", results}});
    return reproduced == std::ssize(bugs) ? ExitStatus::kHeld : ExitStatus::kFailed;
  }

  static bool reproduce(const BugRecord& bug, Implementation& green, const Output& output,
                        Json& results) {
    ImplementationSpec with_bug = green.spec();
    with_bug.mutants.push_back(bug.id);
    Implementation red(with_bug);
    output.text(fmt::format("{}: {}\n", bug.id, bug.title));

    bool reproduced = true;
    Json tests = Json::array();
    for (const BugRecord::RedTest& test : bug.red) {
      const Property& property = property_named(test.property);
      const CaseResult before = run_case(property, test.witness, red, true);
      const CaseResult after = run_case(property, test.witness, green);
      const bool went_red = before.failure && before.failure->kind == test.kind;
      const bool went_green = !after.failure && !after.skipped_because;
      reproduced = reproduced && went_red && went_green;

      output.text(field("test", property.id) + field("case", to_string(test.witness)) +
                  field(went_red ? "red" : "NO RED", outcome_of(before)) +
                  field(went_green ? "green" : "BROKEN", outcome_of(after)) + "\n");
      tests.push_back(Json{{"property", property.id},
                           {"case", to_string(test.witness)},
                           {"red", outcome_of(before)},
                           {"green", outcome_of(after)}});
    }
    results.push_back(Json{{"id", bug.id}, {"reproduced", reproduced}, {"tests", tests}});
    return reproduced;
  }

  ImplementationOptions implementation_;
  std::vector<std::string> ids_;
  bool all_ = false;
  std::string red_;
  std::string green_;
  Selection selection_;
};

const RegisteredCommand kRegistered(make_command<ReproCommand>);

}  // namespace
}  // namespace qc
