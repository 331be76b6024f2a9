#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include <fmt/format.h>

#include "references/base/lookup.hpp"
#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/report/finding_text.hpp"
#include "suites/harness/run/bug_record.hpp"
#include "suites/harness/worker/emulation.hpp"
#include "suites/harness/worker/interruption.hpp"
#include "suites/tools/cli/command.hpp"
#include "suites/tools/cli/status_line.hpp"

namespace qc {
namespace {

/// The same cases of one property, on an implementation from before a change and on one from after.
struct RedGreenResult {
  /// A number of cases, and the first of them, shrunk.
  struct Group {
    Index count = 0;
    std::optional<Finding> witness;
  };

  std::string id;
  /// Those that both sides ran.
  Index cases = 0;
  Group fixed;
  Group regressed;
  Group failing_on_both;
  std::string skipped_because;
};

using Group = RedGreenResult::Group RedGreenResult::*;

std::optional<std::string> reason_not_compared(const Property& property, const CaseRun& ran) {
  for (const CaseResult& result : ran.results) {
    if (result.skipped_because) return result.skipped_because;
  }
  if (ran.results.back().evidence.declined && property.input != Input::kGenerated)
    return "green refuses it, outside the declaration";
  return std::nullopt;
}

/// Null if the case passed on both sides, or if green is expected to fail it.
Group group_of(const CaseRun& ran, const Runner& runner) {
  const bool red_failed = ran.results.front().failure.has_value();
  if (!ran.results.back().failure) return red_failed ? &RedGreenResult::fixed : nullptr;
  if (runner.excuse_for(ran) != nullptr) return nullptr;
  return red_failed ? &RedGreenResult::failing_on_both : &RedGreenResult::regressed;
}

RedGreenResult run_red_and_green(const Property& property, Implementation& red,
                                 Implementation& green, const RunOptions& options,
                                 InterpreterUse& interpreter) {
  const Runner runner(property, {&red, &green}, options);
  RedGreenResult result{.id = property.id, .skipped_because = runner.skipped_because()};
  runner.run_until([&](const CaseRun& ran) {
    add_to(interpreter.executed, ran.results.back().evidence.instructions);
    if (const std::optional<std::string> reason = reason_not_compared(property, ran)) {
      interpreter.add_skips(reason);
      result.skipped_because = *reason;
      return false;
    }
    ++result.cases;
    const Group group = group_of(ran, runner);
    if (group == nullptr || ++(result.*group).count > 1) return false;
    const std::size_t side = group == &RedGreenResult::fixed ? 0 : 1;
    (result.*group).witness =
        runner.study(ran.params, side, *ran.results[side].failure, [&](const CaseRun& simpler) {
          return !reason_not_compared(property, simpler) && group_of(simpler, runner) == group;
        });
    return false;
  });
  return result;
}

struct Column {
  const char* key;
  const char* heading;
  Group group;
};

constexpr auto kColumns = std::to_array<Column>({
    {"fixed", "Fixed", &RedGreenResult::fixed},
    {"regressed", "Regressed", &RedGreenResult::regressed},
    {"failing_on_both", "Failing on both", &RedGreenResult::failing_on_both},
});

void add_counts(RedGreenResult& total, const RedGreenResult& result) {
  total.cases += result.cases;
  for (const Column& column : kColumns) (total.*column.group).count += (result.*column.group).count;
}

/// A reason may quote a name from a checkpoint, which must not end the cell or become markup.
std::string as_markdown(const std::string& text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    if (std::string_view("\\`*<[|&").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter == '\n' ? ' ' : letter;
  }
  return escaped;
}

std::string table_row(const RedGreenResult& result) {
  if (result.cases == 0)
    return fmt::format("| {} | skipped: {} | | | |\n", result.id,
                       as_markdown(result.skipped_because));
  return fmt::format("| {} | {} | {} | {} | {} |\n", result.id, result.cases, result.fixed.count,
                     result.regressed.count, result.failing_on_both.count);
}

Json counts_of(const RedGreenResult& result) {
  Json object{{"cases", result.cases}};
  for (const Column& column : kColumns) object[column.key] = (result.*column.group).count;
  return object;
}

struct Ruling {
  ExitStatus status;
  const char* verdict;
  const char* sentence;
};

Ruling ruling_on(const RedGreenResult& total, bool all_checked, bool all_emulated) {
  using enum ExitStatus;
  if (total.cases == 0) return {kNothingRan, "nothing-checked", "No case ran on both."};
  if (total.regressed.count > 0)
    return {kFailed, "regressed", "Green fails cases that red passes: a regression."};
  if (total.failing_on_both.count > 0) return {kFailed, "still-failing", "Green still fails."};
  if (!all_checked)
    return {kNothingRan, "nothing-checked", "No case ran on both, of a suite that was named."};
  if (!all_emulated) return {kNothingRan, "nothing-checked", "Not all was emulated."};
  if (total.fixed.count == 0)
    return {kFailed, "not-reproduced", "Red does not fail, so nothing was reproduced."};
  return {kHeld, "fixed", "Red fails, and green passes."};
}

/// Runs the same cases on both, and prints Markdown for a pull request.
ExitStatus reproduce_change(const ImplementationSpec& red_spec,
                            const ImplementationSpec& green_spec, const Selection& selection,
                            const Output& output) {
  const RunOptions options = selection.run_options();
  const std::vector<const Property*> properties = selection.properties();
  Implementation red(red_spec);
  Implementation green(green_spec);
  output.text(fmt::format("- Red: {}\n- Green: {}\n- Cases: {} tier, seed {}\n\n", describe(red),
                          describe(green), selection.tier(), options.seed));
  output.text("| Property | Cases | Fixed | Regressed | Failing on both |\n|-|-|-|-|-|\n");

  RedGreenResult total{"all"};
  std::map<std::string, bool> was_checked;
  InterpreterUse interpreter;
  std::string witnesses;
  Json details = Json::array();
  for (const Property* property : properties) {
    RedGreenResult result = run_red_and_green(*property, red, green, options, interpreter);
    add_counts(total, result);
    was_checked[result.id] = result.cases > 0;
    output.text(table_row(result));

    Json shown = Json::object();
    for (const auto& [key, heading, group] : kColumns) {
      std::optional<Finding>& witness = (result.*group).witness;
      if (!witness) continue;
      selection.save(*witness, group == &RedGreenResult::fixed ? red_spec : green_spec);
      witnesses += fmt::format("\n{}:\n\n```\n{}```\n", heading, to_text(*witness));
      shown[key] = to_json(*witness);
    }
    details.push_back(merged(counts_of(result), {{"id", result.id}, {"witnesses", shown}}));
  }

  const Words unchecked = green_spec.emulate.empty() ? Words() : interpreter.complaints();
  for (const std::string& complaint : unchecked)
    output.text(fmt::format("\nNot checked: {}\n", as_markdown(complaint)));
  const auto [status, verdict, sentence] =
      ruling_on(total, unchecked_among(options.named, was_checked).empty(), unchecked.empty());
  output.text(fmt::format("\n**{}**\n{}", sentence, witnesses));
  output.json(marked_if_emulated(merged(counts_of(total), {{"red", describe(red)},
                                                           {"green", describe(green)},
                                                           {"seed", options.seed},
                                                           {"verdict", verdict},
                                                           {"unchecked", unchecked},
                                                           {"properties", details}}),
                                 green_spec));
  return status;
}

std::string outcome_of(const CaseResult& result) {
  if (result.failure)
    return fmt::format("{}: {}", kFailureNames(result.failure->kind), result.failure->what());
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

  void add_options(CLI::App& app) override {
    app.add_option("BUG", ids_, "Bugs from `list bugs`");
    app.add_flag("--all", all_, "Every known bug, or with --suite, those of that suite");
    app.add_option("--red", red_,
                   "The implementation before a change. --mutant applies to it alone")
        ->type_name("IMPL");
    app.add_option("--green", green_, "The implementation after it")->type_name("IMPL");
    app.add_flag("--verbose", verbose_, "With --all, also show the bugs that went red, then green");
    implementation_.add_to(app);
    selection_.add_to(app);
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
    ImplementationSpec red = selection_.implementation(implementation_);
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
    Implementation green(selection_.implementation(implementation_));
    output.text(describe(green) + "\n\n");
    Json results = Json::array();
    Words left_out;
    InterpreterUse interpreter;
    Index reproduced = 0;
    Index failed = 0;
    StatusLine line(StatusLine::Shown::kOnTerminalOnly);
    for (const BugRecord& record : bugs) {
      const BugRecord bug = record.as_seen_on(green.declaration());
      if (bug.red.empty()) {
        left_out.push_back(bug.id);
        continue;
      }
      line.show(static_cast<double>(results.size()) / static_cast<double>(bugs.size()),
                [&] { return bug.id; });
      std::string text;
      const ExitStatus status = reproduce(bug, green, text, results, interpreter);
      reproduced += status == ExitStatus::kHeld ? 1 : 0;
      failed += status == ExitStatus::kFailed ? 1 : 0;
      if (status == ExitStatus::kHeld && all_ && !verbose_) continue;
      line.erase();
      output.text(text);
    }
    line.erase();

    if (!left_out.empty()) {
      output.text(printable(
          fmt::format("Left out, since their records say that they cannot show here: {}\n",
                      fmt::join(left_out, ", "))));
    }
    // Some of our own bugs are in a loader or a gate, and launch nothing on any device.
    const bool ask_interpreter = !green.spec().emulate.empty() &&
                                 (implementation_.has_own_bugs() || !interpreter.limits.empty());
    const Words unchecked = ask_interpreter ? interpreter.complaints() : Words();
    for (const std::string& complaint : unchecked)
      output.text("NOT CHECKED: " + printable(complaint) + "\n");
    output.text(fmt::format("{} of {} bugs went red, then green\n", reproduced, results.size()));
    output.json(marked_if_emulated({{"reproduced", reproduced},
                                    {"bugs", results},
                                    {"left_out", left_out},
                                    {"unchecked", unchecked}},
                                   green.spec()));
    if (failed > 0) return ExitStatus::kFailed;
    const bool all_judged = reproduced > 0 && unchecked.empty() && (all_ || left_out.empty());
    return all_judged ? ExitStatus::kHeld : ExitStatus::kNothingRan;
  }

  static ExitStatus reproduce(const BugRecord& bug, Implementation& green, std::string& text,
                              Json& results, InterpreterUse& interpreter) {
    ImplementationSpec with_bug = green.spec();
    with_bug.mutants.push_back(bug.id);
    Implementation red(with_bug);
    text = fmt::format("{}: {}\n", bug.id, bug.title);

    bool reproduced = true;
    bool failed = false;
    Json tests = Json::array();
    for (const BugRecord::RedTest& test : bug.red) {
      const Property& property = property_named(test.property);
      const CaseResult before = run_case(property, test.witness, red);
      const CaseResult after = run_case(property, test.witness, green);
      const bool went_red = before.failure && before.failure->kind == test.kind;
      const bool went_green = !after.failure && !after.skipped_because;
      reproduced = reproduced && went_red && went_green;
      failed = failed || (!went_red && !is_interpreter_limit(before.skipped_because)) ||
               (!went_green && !is_interpreter_limit(after.skipped_because));
      add_to(interpreter.executed, after.evidence.instructions);
      for (const CaseResult* result : {&before, &after})
        interpreter.add_skips(result->skipped_because);

      text += field("test", property.id) + field("case", to_string(test.witness)) +
              field(went_red ? "red" : "NO RED", outcome_of(before)) +
              field(went_green ? "green" : "BROKEN", outcome_of(after)) + "\n";
      tests.push_back(Json{{"property", property.id},
                           {"case", to_string(test.witness)},
                           {"red", outcome_of(before)},
                           {"green", outcome_of(after)}});
    }
    results.push_back(Json{{"id", bug.id}, {"reproduced", reproduced}, {"tests", tests}});
    if (failed) return ExitStatus::kFailed;
    return reproduced ? ExitStatus::kHeld : ExitStatus::kNothingRan;
  }

  ImplementationOptions implementation_;
  std::vector<std::string> ids_;
  bool all_ = false;
  bool verbose_ = false;
  std::string red_;
  std::string green_;
  Selection selection_;
};

const RegisteredCommand kRegistered(make_command<ReproCommand>);

}  // namespace
}  // namespace qc
