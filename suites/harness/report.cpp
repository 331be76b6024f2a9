#include "suites/harness/report.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace qc {
namespace {

constexpr std::size_t kLineWidth = 100;

template <class Counts>
std::string counts_field(std::string_view label, const Counts& counts) {
  std::string text;
  std::size_t line_start = 0;
  for (const auto& [name, count] : counts) {
    const std::string item = fmt::format("{}: {}", name, count);
    if (!text.empty()) {
      const bool fits = text.size() - line_start + item.size() + 12 < kLineWidth;
      text += fits ? ", " : ",\n";
      if (!fits) line_start = text.size();
    }
    text += item;
  }
  return text.empty() ? "" : field(label, text);
}

std::map<std::string, Index> expected_by_link(const PropertyResult& result) {
  std::map<std::string, Index> counts;
  for (const auto& [entry, count] : result.failed_as_expected) counts[entry->link] += count;
  return counts;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : values[values.size() / 2];
}

}  // namespace

std::string field(std::string_view label, std::string_view text) {
  std::string result = fmt::format("  {:<8}", label);
  for (const char letter : text)
    result += letter == '\n' ? fmt::format("\n{:10}", "") : std::string(1, letter);
  return result + "\n";
}

RunTotals::RunTotals(const std::vector<PropertyResult>& results) {
  for (const PropertyResult& result : results) {
    passed += result.passed;
    failed += result.failed;
    skipped += result.skipped();
    missed_edges += std::ssize(result.missed_edges());
    expected_failures += result.expected_failures();
    judged += result.passed - result.declined + result.failed + result.expected_failures();
  }
}

std::string describe(const Implementation& implementation) {
  std::string text = implementation.spec().name;
  if (const std::string version = implementation.declaration().text("version", "");
      !version.empty()) {
    text += " (" + version + ")";
  }
  if (const std::string device = implementation.declaration().text("device", ""); !device.empty()) {
    text += " on " + device;
  }
  if (const auto& mutants = implementation.spec().mutants; !mutants.empty()) {
    text += fmt::format(", with {} on", fmt::join(mutants, " and "));
  }
  return text;
}

std::string to_text(const Finding& finding) {
  const Failure& failure = finding.failure;
  std::string text = fmt::format("FAILED {}: {}{}\n", finding.property, kFailureNames(failure.kind),
                                 failure.operation.empty() ? "" : " in " + failure.operation);
  text += field("case", finding.description) + field("what", failure.what());
  if (finding.stage) {
    const auto& [id, stage_failure] = *finding.stage;
    text += field("stage", fmt::format("{} is the first to fail alone: {}\n{}", id,
                                       kFailureNames(stage_failure.kind), stage_failure.what()));
  }
  if (!finding.file.empty()) text += field("replay", "quantcheck replay " + finding.file.string());
  return text;
}

std::string to_text(const PropertyResult& result) {
  std::string text = fmt::format("{}: {} passed, {} failed, {} skipped\n", result.id, result.passed,
                                 result.failed, result.skipped());
  if (!result.slacks.empty()) {
    text += field(
        "bound",
        fmt::format("typically {:.2g}% of a value; the largest error took {:.0f}% of its bound",
                    100 * median(result.slacks), 100 * result.worst_ratio));
  }
  text += counts_field("edges", result.edge_counts) + counts_field("notes", result.notes) +
          counts_field("skipped", result.skips) + counts_field("known", expected_by_link(result));
  if (const std::vector<std::string> missed = result.missed_edges(); !missed.empty()) {
    text += fmt::format("\nFAILED {}: no case was in these edge classes: {}\n\n", result.id,
                        fmt::join(missed, ", "));
  }
  for (const Finding& finding : result.findings) text += "\n" + to_text(finding);
  return result.findings.empty() ? text : text + "\n";
}

std::string to_text(const RunTotals& totals) {
  std::string text =
      fmt::format("{} passed, {} failed, {} skipped", totals.passed, totals.failed, totals.skipped);
  if (totals.expected_failures > 0)
    text += fmt::format(", {} failed as expected", totals.expected_failures);
  if (totals.missed_edges > 0)
    text += fmt::format("; {} edge classes never hit", totals.missed_edges);
  if (totals.judged == 0) text += "; nothing was checked";
  return text + "\n";
}

JsonValue to_json(const Failure& failure) {
  return JsonValue::object({{"kind", kFailureNames(failure.kind)},
                            {"operation", failure.operation},
                            {"message", failure.what()}});
}

JsonValue to_json(const Finding& finding) {
  JsonValue object = to_json(finding.failure);
  object.set("property", finding.property)
      .set("case", finding.description)
      .set("params", finding.params.to_json());
  if (finding.stage)
    object.set("stage", to_json(finding.stage->second).set("property", finding.stage->first));
  if (!finding.file.empty()) object.set("file", finding.file.string());
  return object;
}

JsonValue to_json(const PropertyResult& result) {
  JsonValue failures = JsonValue::list();
  for (const Finding& finding : result.findings) failures.push(to_json(finding));
  return JsonValue::object({
      {"id", result.id},
      {"passed", result.passed},
      {"failed", result.failed},
      {"skipped", result.skipped()},
      {"skips", JsonValue::object_of(result.skips)},
      {"expected_failures", JsonValue::object_of(expected_by_link(result))},
      {"notes", JsonValue::object_of(result.notes)},
      {"edges", JsonValue::object_of(result.edge_counts)},
      {"missed_edges", JsonValue::list_of(result.missed_edges())},
      {"worst_error_over_bound", result.worst_ratio},
      {"median_bound_over_value", median(result.slacks)},
      {"failures", failures},
  });
}

}  // namespace qc
