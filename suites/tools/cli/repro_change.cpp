#include "suites/tools/cli/repro_change.hpp"

#include <array>
#include <string_view>

#include <fmt/core.h>

#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/report/finding_text.hpp"
#include "suites/harness/run/red_green.hpp"

namespace qc {
namespace {

struct Column {
  const char* key;
  const char* heading;
  RedGreenResult::Group RedGreenResult::* group;
};

constexpr auto kColumns = std::to_array<Column>({
    {"fixed", "Fixed", &RedGreenResult::fixed},
    {"regressed", "Regressed", &RedGreenResult::regressed},
    {"failing_on_both", "Failing on both", &RedGreenResult::failing_on_both},
});

void add_to(RedGreenResult& total, const RedGreenResult& result) {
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

Ruling ruling_on(const RedGreenResult& total, bool all_checked) {
  using enum ExitStatus;
  if (total.cases == 0) return {kNothingRan, "nothing-checked", "No case ran on both."};
  if (total.regressed.count > 0)
    return {kFailed, "regressed", "Green fails cases that red passes: a regression."};
  if (total.failing_on_both.count > 0) return {kFailed, "still-failing", "Green still fails."};
  if (!all_checked)
    return {kNothingRan, "nothing-checked", "No case ran on both, of a suite that was named."};
  if (total.fixed.count == 0)
    return {kFailed, "not-reproduced", "Red does not fail, so nothing was reproduced."};
  return {kHeld, "fixed", "Red fails, and green passes."};
}

}  // namespace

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
  std::string witnesses;
  Json details = Json::array();
  for (const Property* property : properties) {
    RedGreenResult result =
        run_red_and_green(*property, suite_of(property->id).properties, red, green, options);
    add_to(total, result);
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

  const auto [status, verdict, sentence] =
      ruling_on(total, unchecked_among(options.named, was_checked).empty());
  output.text(fmt::format("\n**{}**\n{}", sentence, witnesses));
  output.json(merged(counts_of(total), {{"red", describe(red)},
                                        {"green", describe(green)},
                                        {"seed", options.seed},
                                        {"verdict", verdict},
                                        {"properties", details}}));
  return status;
}

}  // namespace qc
