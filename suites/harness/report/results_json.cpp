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

Counts counts_from(const JsonView& object) {
  Counts counts;
  for (const auto& [key, count] : object.members()) counts[key] = count_from(count);
  return counts;
}

JsonValue to_json(const ErrorMap::Axis& axis) {
  return JsonValue::object({{"name", axis.name}, {"size", axis.size}, {"step", axis.step}});
}

ErrorMap::Axis axis_from(const JsonView& object) {
  return {object["name"].text(), count_from(object["size"]), count_from(object["step"])};
}

JsonValue to_json(const ErrorMap& map) {
  JsonValue rows = JsonValue::list();
  for (Index row = 0; row < map.ratios.rows(); ++row) {
    JsonValue cells = JsonValue::list();
    // By way of text, so that a float is written with a float's digits.
    for (const float ratio : map.ratios.row(row)) cells.push(std::stod(fmt::format("{}", ratio)));
    rows.push(cells);
  }
  return JsonValue::object({{"tensor", map.tensor},
                            {"row", to_json(map.row)},
                            {"col", to_json(map.col)},
                            {"error_over_bound", rows}});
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

JsonValue with_diagnosis(const Failure& failure) {
  JsonValue object = to_json(failure);
  const auto& [where, cause, searched, map] = failure.diagnosis;
  if (!where.empty()) object.set("where", where);
  if (cause) {
    object.set("cause",
               JsonValue::object({{"kind", kMistakeNames(cause->kind)}, {"words", cause->words}}));
  }
  if (searched) object.set("cause_searched", true);
  if (map) object.set("map", to_json(*map));
  return object;
}

Failure failure_from(const JsonView& object) {
  Diagnosis diagnosis{.where = object["where"].text_or(""),
                      .searched = object["cause_searched"].boolean_or(false)};
  if (const JsonView cause = object["cause"]; cause.present())
    diagnosis.cause = {kMistakeNames.parse(cause["kind"].text()), cause["words"].text()};
  if (const JsonView map = object["map"]; map.present()) diagnosis.map = map_from(map);
  return {kFailureNames.parse(object["kind"].text()), object["operation"].text(),
          object["message"].text(), diagnosis};
}

JsonValue to_json(const LayoutAndExclude& cell) {
  return JsonValue::object({{"layout", cell.first}, {"exclude", cell.second}});
}

LayoutAndExclude cell_from(const JsonView& object) {
  return {object["layout"].text(), object["exclude"].text()};
}

}  // namespace

Index count_from(const JsonView& value) {
  return value.integer_in(0, Index{1} << 40);
}

JsonValue to_json(const Failure& failure) {
  return JsonValue::object({{"kind", kFailureNames(failure.kind)},
                            {"operation", failure.operation},
                            {"message", failure.what()}});
}

JsonValue to_json(const Finding& finding) {
  JsonValue object = with_diagnosis(finding.failure);
  object.set("property", finding.property)
      .set("case", finding.description)
      .set("params", finding.params.to_json())
      .set("runs", finding.runs)
      .set("failing_runs", finding.failing_runs);
  if (finding.stage)
    object.set("stage",
               with_diagnosis(finding.stage->second).set("property", finding.stage->first));
  if (!finding.file.empty())
    object.set("file", finding.file.string()).set("replay", finding.replay);
  return object;
}

Finding finding_from(const JsonView& object) {
  Finding finding{.property = object["property"].text(),
                  .description = object["case"].text(),
                  .failure = failure_from(object),
                  .file = object["file"].text_or(""),
                  .replay = object["replay"].text_or(""),
                  .runs = count_from(object["runs"]),
                  .failing_runs = count_from(object["failing_runs"])};
  if (finding.replay.empty() && !finding.file.empty())
    finding.replay = "quantcheck replay " + shell_word(finding.file.string());
  finding.params = Params::from_json_as_written(object["params"]);
  if (const JsonView stage = object["stage"]; stage.present())
    finding.stage.emplace(stage["property"].text(), failure_from(stage));
  return finding;
}

JsonValue to_json(const CaseOutcome& outcome) {
  const auto& [checks, declined, worst_ratio, slack, notes] = outcome.evidence;
  JsonValue object = JsonValue::object({{"checks", checks},
                                        {"declined", declined},
                                        {"worst_ratio", worst_ratio},
                                        {"slack", slack},
                                        {"notes", JsonValue::list_of(notes)},
                                        {"entries", JsonValue::list_of(outcome.entries)},
                                        {"edges", JsonValue::list_of(outcome.edges)},
                                        {"cell", to_json(outcome.cell)}});
  if (outcome.finding) object.set("finding", to_json(*outcome.finding));
  if (outcome.excused_by) object.set("excused_by", *outcome.excused_by);
  if (outcome.skipped_because) object.set("skipped_because", *outcome.skipped_because);
  return object;
}

CaseOutcome outcome_from(const JsonView& object) {
  const std::vector<std::string> notes = object["notes"].texts();
  CaseOutcome outcome{.excused_by = optional_text(object["excused_by"]),
                      .skipped_because = optional_text(object["skipped_because"]),
                      .evidence = {object["checks"].integer(),
                                   object["declined"].boolean(),
                                   real_from(object["worst_ratio"]),
                                   real_from(object["slack"]),
                                   {notes.begin(), notes.end()}},
                      .entries = object["entries"].integers(),
                      .edges = object["edges"].texts(),
                      .cell = cell_from(object["cell"])};
  if (const JsonView finding = object["finding"]; finding.present())
    outcome.finding = finding_from(finding);
  return outcome;
}

JsonValue to_json(const PropertyResult& result) {
  JsonValue failures = JsonValue::list();
  for (const Finding& finding : result.findings) failures.push(to_json(finding));
  JsonValue coverage = JsonValue::list();
  for (const auto& [cell, counts] : result.coverage) {
    coverage.push(to_json(cell)
                      .set("passed", counts.passed)
                      .set("failed", counts.failed)
                      .set("expected_failures", counts.expected_failures)
                      .set("unchecked", counts.unchecked));
  }
  return JsonValue::object({
      {"id", result.id},
      {"planned", result.planned},
      {"completed", result.completed},
      {"passed", result.passed},
      {"declined", result.declined},
      {"real_model", result.real_model},
      {"failed", result.failed},
      {"skipped", result.skipped()},
      {"skips", JsonValue::object_of(result.skips)},
      {"expected_failures", JsonValue::object_of(result.failed_as_expected)},
      {"notes", JsonValue::object_of(result.notes)},
      {"edges", JsonValue::object_of(result.edge_counts)},
      {"missed_edges", JsonValue::list_of(result.missed_edges())},
      {"coverage", coverage},
      {"worst_error_over_bound", result.worst_ratio},
      {"median_bound_over_value", result.median_slack()},
      {"failures", failures},
  });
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
                        .failed_as_expected = counts_from(object["expected_failures"]),
                        .worst_ratio = real_from(object["worst_error_over_bound"])};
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
