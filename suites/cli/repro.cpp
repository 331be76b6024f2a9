#include <fmt/core.h>

#include "suites/catalogue.hpp"
#include "suites/cli/command.hpp"
#include "suites/harness/bug_record.hpp"
#include "suites/harness/report.hpp"

namespace qc {
namespace {

std::string outcome_of(const CaseResult& result) {
  if (result.failure)
    return fmt::format("{}: {}", kFailureNames(result.failure->kind), result.failure->what());
  return result.skipped_because ? "skipped: " + *result.skipped_because : "passed";
}

class ReproCommand final : public Command {
 public:
  Help help() const override {
    return {"repro",
            "Show a known bug's witness failing with the bug on, and passing with it off",
            {"repro rdna3-moe-n-first-layout", "repro --all"}};
  }

  std::vector<Option> options() override {
    std::vector<Option> all = implementation_.options();
    all.push_back({"BUG", &ids_, "Bugs from `list bugs`"});
    all.push_back({"--all", &all_, "Every known bug"});
    return all;
  }

  ExitStatus run(const Output& output) override {
    if (all_ != ids_.empty()) throw InputError("repro takes either bugs or --all");
    std::vector<BugRecord> bugs = all_ ? known_bugs() : std::vector<BugRecord>();
    for (const std::string& id : ids_) bugs.push_back(find_by_id(known_bugs(), id, "bug"));

    Implementation green(implementation_.applied_to({}));
    output.text(describe(green) + "\n\n");
    JsonValue results = JsonValue::list();
    Index reproduced = 0;
    for (const BugRecord& bug : bugs) reproduced += reproduce(bug, green, output, results) ? 1 : 0;

    output.text(fmt::format("{} of {} bugs went red, then green\n", reproduced, bugs.size()));
    output.json(JsonValue::object({{"reproduced", reproduced}, {"bugs", results}}));
    return reproduced == std::ssize(bugs) ? ExitStatus::kHeld : ExitStatus::kFailed;
  }

 private:
  static bool reproduce(const BugRecord& bug, Implementation& green, const Output& output,
                        JsonValue& results) {
    ImplementationSpec with_bug = green.spec();
    with_bug.mutants.push_back(bug.id);
    Implementation red(with_bug);
    output.text(fmt::format("{}: {}\n", bug.id, bug.title));

    bool reproduced = true;
    JsonValue tests = JsonValue::list();
    for (const BugRecord::RedTest& test : bug.red) {
      const Property& property = property_named(test.property);
      const CaseResult before = run_case(property, test.witness, red, true);
      const CaseResult after = run_case(property, test.witness, green);
      const bool went_red = before.failure && before.failure->kind == test.kind;
      const bool went_green = !after.failure && !after.skipped_because;
      reproduced = reproduced && went_red && went_green;

      output.text(field("test", property.id) + field("case", property.describe(test.witness)) +
                  field(went_red ? "red" : "NO RED", outcome_of(before)) +
                  field(went_green ? "green" : "BROKEN", outcome_of(after)) + "\n");
      tests.push(JsonValue::object({{"property", property.id},
                                    {"case", property.describe(test.witness)},
                                    {"red", outcome_of(before)},
                                    {"green", outcome_of(after)}}));
    }
    results.push(JsonValue::object({{"id", bug.id}, {"reproduced", reproduced}, {"tests", tests}}));
    return reproduced;
  }

  ImplementationOptions implementation_;
  std::vector<std::string> ids_;
  bool all_ = false;
};

const RegisteredCommand kRegistered(make_command<ReproCommand>);

}  // namespace
}  // namespace qc
