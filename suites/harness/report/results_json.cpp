#include "suites/harness/report/results_json.hpp"

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "suites/harness/report/printable.hpp"

namespace qc {
namespace {

/// JSON has no infinity, which is written as null.
double real_from(const JsonView& value) {
  return value.present() ? value.real() : std::numeric_limits<double>::infinity();
}

std::optional<std::string> optional_text(const JsonView& value) {
  return value.present() ? std::optional(value.text()) : std::nullopt;
}

/// Of an entry, its `params`, a condition, and its operands.
constexpr int kEntryDepth = 4;

Json copy_of(const JsonView& value, int depth) {
  if (!value.is_list() && !value.is_object())
    return std::visit([](const auto& held) { return Json(held); }, Params::value_from_json(value));
  if (depth == 0) value.reject("is nested too deeply");
  Json copy = value.is_list() ? Json::array() : Json::object();
  if (value.is_list()) {
    for (const JsonView& item : value.items()) copy.push_back(copy_of(item, depth - 1));
  } else {
    for (const auto& [name, member] : value.members_as_written())
      copy[name] = copy_of(member, depth - 1);
  }
  return copy;
}

Counts counts_from(const JsonView& object) {
  Counts counts;
  for (const auto& [key, count] : object.members()) counts[key] = count_from(count);
  return counts;
}

Json to_json(const ErrorMap::Axis& axis) {
  return Json{{"name", axis.name}, {"size", axis.size}, {"step", axis.step}};
}

ErrorMap::Axis axis_from(const JsonView& object) {
  return {object["name"].text(), count_from(object["size"]), count_from(object["step"])};
}

Json to_json(const ErrorMap& map) {
  Json rows = Json::array();
  for (Index row = 0; row < map.ratios.rows(); ++row) {
    Json cells = Json::array();
    // By way of text, so that a float is written with a float's digits.
    for (const float ratio : map.ratios.row(row))
      cells.push_back(std::stod(fmt::format("{}", ratio)));
    rows.push_back(cells);
  }
  return Json{{"tensor", map.tensor},
              {"row", to_json(map.row)},
              {"col", to_json(map.col)},
              {"error_over_bound", rows}};
}

ErrorMap map_from(const JsonView& object) {
  const JsonView table = object["error_over_bound"];
  const std::vector<JsonView> rows = table.items();
  const Index cols = rows.empty() ? 0 : rows.front().size();
  if (table.size() > ErrorMap::kMostCells || cols > ErrorMap::kMostCells)
    table.reject("is too large");
  Grid<float> ratios(std::ssize(rows), cols);
  for (Index row = 0; row < ratios.rows(); ++row) {
    const std::vector<JsonView> cells = rows[row].items();
    if (std::ssize(cells) != cols) rows[row].reject("is not as long as the first row");
    for (Index col = 0; col < cols; ++col)
      ratios(row, col) = static_cast<float>(real_from(cells[col]));
  }
  return {object["tensor"].text(), axis_from(object["row"]), axis_from(object["col"]), ratios};
}

Json with_diagnosis(const Failure& failure) {
  Json object = to_json(failure);
  const auto& [where, cause, searched, map, kernel, undeclared] = failure.diagnosis;
  if (!where.empty()) object["where"] = where;
  if (cause) {
    object["cause"] = Json{{"kind", kMistakeNames(cause->kind)}, {"words", cause->words}};
  }
  if (searched) object["cause_searched"] = true;
  if (map) object["map"] = to_json(*map);
  if (!kernel.empty()) object["kernel"] = kernel;
  if (undeclared) object["undeclared"] = true;
  return object;
}

Failure failure_from(const JsonView& object) {
  Diagnosis diagnosis{.where = object["where"].text_or(""),
                      .searched = object["cause_searched"].boolean_or(false),
                      .kernel = object["kernel"].text_or(""),
                      .undeclared = object["undeclared"].boolean_or(false)};
  if (const JsonView cause = object["cause"]; cause.present())
    diagnosis.cause = {kMistakeNames.parse(cause["kind"].text()), cause["words"].text()};
  if (const JsonView map = object["map"]; map.present()) diagnosis.map = map_from(map);
  return {kFailureNames.parse(object["kind"].text()), object["operation"].text(),
          object["message"].text(), diagnosis};
}

Json gains_json(const GainGroups& groups) {
  Json object = Json::object();
  for (const auto& [group, sums] : groups) {
    object[group] = Json{{"count", sums.count},
                         {"slopes", sums.total.slope},
                         {"squares", sums.squares},
                         {"allowed_above", sums.total.allowed_above},
                         {"allowed_below", sums.total.allowed_below}};
  }
  return object;
}

GainGroups gains_from(const JsonView& object) {
  GainGroups groups;
  for (const auto& [group, sums] : object.members()) {
    groups[group] = {
        count_from(sums["count"]),
        {sums["slopes"].real(), sums["allowed_above"].real(), sums["allowed_below"].real()},
        sums["squares"].real()};
  }
  if (!groups.empty() && !groups.contains(kAllOutputs))
    object.reject("has no group of all outputs");
  return groups;
}

Json to_json(const CoverageCell& cell) {
  return Json{{"layout", cell.first}, {"exclude", cell.second}};
}

CoverageCell cell_from(const JsonView& object) {
  return {object["layout"].text(), object["exclude"].text()};
}

}  // namespace

Index count_from(const JsonView& value) {
  return value.integer_in(0, Index{1} << 40);
}

Json to_json(const Failure& failure) {
  return Json{{"kind", kFailureNames(failure.kind)},
              {"operation", failure.operation},
              {"message", failure.what()}};
}

Json to_json(const Finding& finding) {
  Json object = with_diagnosis(finding.failure);
  object.update({{"property", finding.property},
                 {"case", finding.description},
                 {"params", finding.params.to_json()},
                 {"runs", finding.runs},
                 {"failing_runs", finding.failing_runs}});
  if (finding.stage)
    object["stage"] =
        merged(with_diagnosis(finding.stage->second), {{"property", finding.stage->first}});
  if (!finding.trigger.empty())
    object.update({{"trigger", finding.trigger}, {"expect", finding.entry}});
  if (!finding.passes_as.empty()) object["passes_as"] = finding.passes_as;
  if (!finding.file.empty())
    object.update({{"file", finding.file.string()}, {"replay", finding.replay}});
  return object;
}

Finding finding_from(const JsonView& object) {
  Finding finding{.property = object["property"].text(),
                  .description = object["case"].text(),
                  .failure = failure_from(object),
                  .file = object["file"].text_or(""),
                  .replay = object["replay"].text_or(""),
                  .runs = count_from(object["runs"]),
                  .failing_runs = count_from(object["failing_runs"]),
                  .trigger = object["trigger"].text_or(""),
                  .passes_as = object["passes_as"].text_or("")};
  if (object["expect"].is_object()) finding.entry = copy_of(object["expect"], kEntryDepth);
  if (finding.replay.empty() && !finding.file.empty())
    finding.replay = "quantcheck replay " + shell_word(finding.file.string());
  finding.params = Params::from_json_as_written(object["params"]);
  if (const JsonView stage = object["stage"]; stage.present())
    finding.stage.emplace(stage["property"].text(), failure_from(stage));
  return finding;
}

Json to_json(const CaseOutcome& outcome) {
  const auto& [checks, declined, worst_ratio, slack, notes, kernels, gains, instructions] =
      outcome.evidence;
  Json object{{"checks", checks},
              {"declined", declined},
              {"worst_ratio", worst_ratio},
              {"slack", slack},
              {"notes", notes},
              {"kernels", kernels},
              {"gains", gains_json(gains)},
              {"instructions", instructions},
              {"sizes", outcome.sizes},
              {"entries", outcome.entries},
              {"edges", outcome.edges},
              {"cell", to_json(outcome.cell)}};
  if (outcome.finding) object["finding"] = to_json(*outcome.finding);
  if (outcome.excused_by) object["excused_by"] = *outcome.excused_by;
  if (outcome.skipped_because) object["skipped_because"] = *outcome.skipped_because;
  return object;
}

CaseOutcome outcome_from(const JsonView& object) {
  const std::vector<std::string> notes = object["notes"].texts();
  const std::vector<std::string> kernels = object["kernels"].texts();
  CaseOutcome outcome{.excused_by = optional_text(object["excused_by"]),
                      .skipped_because = optional_text(object["skipped_because"]),
                      .evidence = {object["checks"].integer(),
                                   object["declined"].boolean(),
                                   real_from(object["worst_ratio"]),
                                   real_from(object["slack"]),
                                   {notes.begin(), notes.end()},
                                   {kernels.begin(), kernels.end()},
                                   gains_from(object["gains"]),
                                   counts_from(object["instructions"])},
                      .entries = object["entries"].integers(),
                      .edges = object["edges"].texts(),
                      .cell = cell_from(object["cell"]),
                      .sizes = counts_from(object["sizes"])};
  if (const JsonView finding = object["finding"]; finding.present())
    outcome.finding = finding_from(finding);
  return outcome;
}

Json to_json(const PropertyResult& result) {
  Json failures = Json::array();
  for (const Finding& finding : result.findings) failures.push_back(to_json(finding));
  Json edges = Json::object();
  for (const auto& [name, count] : result.edge_counts) edges[name] = count;
  Json coverage = Json::array();
  for (const auto& [cell, counts] : result.coverage) {
    coverage.push_back(merged(to_json(cell), {{"passed", counts.passed},
                                              {"failed", counts.failed},
                                              {"expected_failures", counts.expected_failures},
                                              {"unchecked", counts.unchecked}}));
  }
  return Json{
      {"id", result.id},
      {"planned", result.planned},
      {"completed", result.completed},
      {"passed", result.passed},
      {"declined", result.declined},
      {"real_model", result.real_model},
      {"failed", result.failed},
      {"skipped", result.skipped()},
      {"skips", result.skips},
      {"expected_failures", result.failed_as_expected},
      {"notes", result.notes},
      {"kernels", result.kernels},
      {"instructions", result.instructions},
      {"edges", edges},
      {"missed_edges", result.missed_edges()},
      {"coverage", coverage},
      {"largest", result.largest},
      {"gains", gains_json(result.gains)},
      {"bias", result.bias()},
      {"worst_error_over_bound", result.worst_ratio},
      {"median_bound_over_value", result.median_slack()},
      {"failures", failures},
  };
}

PropertyResult property_result_from(const JsonView& object) {
  PropertyResult result{.id = object["id"].text(),
                        .planned = count_from(object["planned"]),
                        .completed = count_from(object["completed"]),
                        .passed = count_from(object["passed"]),
                        .declined = count_from(object["declined"]),
                        .real_model = object["real_model"].boolean_or(false),
                        .failed = count_from(object["failed"]),
                        .skips = counts_from(object["skips"]),
                        .notes = counts_from(object["notes"]),
                        .kernels = counts_from(object["kernels"]),
                        .failed_as_expected = counts_from(object["expected_failures"]),
                        .worst_ratio = real_from(object["worst_error_over_bound"]),
                        .gains = gains_from(object["gains"]),
                        .largest = counts_from(object["largest"]),
                        .instructions = counts_from(object["instructions"])};
  for (const auto& [name, count] : object["edges"].members_as_written())
    result.edge_counts.emplace_back(name, count_from(count));
  for (const JsonView& cell : object["coverage"].items()) {
    result.coverage[cell_from(cell)] = {count_from(cell["passed"]), count_from(cell["failed"]),
                                        count_from(cell["expected_failures"]),
                                        count_from(cell["unchecked"])};
  }
  for (const JsonView& finding : object["failures"].items())
    result.findings.push_back(finding_from(finding));
  if (const double slack = real_from(object["median_bound_over_value"]); slack > 0)
    result.slacks = {slack};
  return result;
}

}  // namespace qc
