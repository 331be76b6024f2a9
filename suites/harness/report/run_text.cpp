#include "suites/harness/report/run_text.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "suites/harness/report/finding_text.hpp"

namespace qc {
namespace {

constexpr std::size_t kMostLines = 3;

std::string commonest(std::string_view label, const Counts& counts) {
  if (counts.empty()) return "";
  using Item = std::pair<std::string, Index>;
  std::vector<Item> items(counts.begin(), counts.end());
  std::ranges::stable_sort(items, std::greater(), &Item::second);
  std::vector<std::string> lines;
  lines.reserve(items.size());
  for (const auto& [text, count] : items) lines.push_back(fmt::format("{}: {}", text, count));
  if (lines.size() > kMostLines + 1) {
    lines.resize(kMostLines);
    lines.push_back(fmt::format("and {} more, in --report or --json", items.size() - kMostLines));
  }
  return field(label, fmt::format("{}", fmt::join(lines, "\n")));
}

std::string counts_line(const PropertyResult& result) {
  std::string text = fmt::format("{:<28} {:>4} passed", printable(result.id), result.passed);
  if (result.failed > 0) text += fmt::format(", {} failed", result.failed);
  if (result.skipped() > 0) text += fmt::format(", {} skipped", result.skipped());
  if (!result.slacks.empty()) {
    const double percent = 100 * result.median_slack();
    text += fmt::format("; bounds typically {:.{}g}% of a value, at most {:.0f}% used", percent,
                        percent < 99 ? 2 : 4, 100 * result.worst_ratio);
  }
  return text + "\n";
}

std::string kernel_lines(const Counts& kernels) {
  Words reached;
  Words missed;
  for (const auto& [kernel, cases] : kernels) {
    if (cases == 0) missed.push_back(kernel);
    if (cases != 0) reached.push_back(fmt::format("{} ({})", kernel, cases));
  }
  if (reached.empty()) return "";
  std::string text = fmt::format("\nKernels reached: {}\n", fmt::join(reached, ", "));
  if (!missed.empty()) text += fmt::format("Kernels not reached: {}\n", fmt::join(missed, ", "));
  return printable(text);
}

/// For each suite, the least error of gain that would have failed it, and its largest sizes.
std::string reach_lines(const std::vector<PropertyResult>& properties) {
  std::map<std::string, PropertyResult> suites;
  std::map<std::string, double> least_gains;
  for (const PropertyResult& result : properties) {
    const std::string suite = result.id.substr(0, result.id.find('.'));
    suites[suite].add({.largest = result.largest});
    double& least = least_gains.try_emplace(suite, HUGE_VAL).first->second;
    if (result.gains.contains(kAllOutputs))
      least = std::min(least, result.gains.at(kAllOutputs).least_seen());
  }
  std::string text;
  for (const auto& [suite, all] : suites) {
    Words parts;
    if (const double least = least_gains.at(suite); std::isfinite(least))
      parts.push_back(fmt::format("a gain that is {:.2g}% off", 100 * least));
    Words sizes;
    for (const auto& [name, size] : all.largest) sizes.push_back(fmt::format("{}={}", name, size));
    if (!sizes.empty()) parts.push_back(fmt::format("sizes up to {}", fmt::join(sizes, " ")));
    if (!parts.empty()) text += fmt::format("{} could see {}\n", suite, fmt::join(parts, ", and "));
  }
  return text.empty() ? text : "\n" + printable(text);
}

/// The failures that belong to no one case.
std::string failures_of_all_cases(const PropertyResult& result) {
  std::string text;
  if (const std::vector<std::string> missed = result.missed_edges(); !missed.empty()) {
    text += printable(fmt::format("FAILED {}: no case was in these edge classes: {}\n\n", result.id,
                                  fmt::join(missed, ", ")));
  }
  if (const std::string bias = result.bias(); !bias.empty()) {
    text += printable(fmt::format("FAILED {}: the test of gain\n", result.id)) +
            field("what", bias) +
            field("bounds",
                  "if your kernel truncates, run `quantcheck calibrate` to find what to declare") +
            field("replay", "no one case shows it, so run this property again with the same seed") +
            "\n";
  }
  return text;
}

std::string suite_line(const std::string& name, const PropertyResult& suite) {
  std::string text = fmt::format("{:<9} {:>5} passed", printable(name), suite.passed);
  if (suite.declined > 0) text += fmt::format(" ({} by refusing)", suite.declined);
  if (suite.failed > 0) text += fmt::format(", {} failed", suite.failed);
  if (suite.skipped() > 0) text += fmt::format(", {} skipped", suite.skipped());
  if (suite.expected_failures() > 0)
    text += fmt::format(", {} failed as expected", suite.expected_failures());
  if (!suite.slacks.empty()) {
    const double percent = 100 * suite.median_slack();
    text += fmt::format("; bounds typically {:.{}g}% of a value", percent, percent < 99 ? 2 : 4);
  }
  return text + "\n";
}

/// Where nothing that was asked for was judged, or only a real model's part, the reasons follow.
std::string suite_lines(const RunReport& report) {
  const bool judged_any = report.totals().judged > 0;
  std::map<std::string, PropertyResult> suites;
  std::map<std::string, PropertyResult> remarks;
  std::set<std::string> offered;
  for (PropertyResult result : report.properties) {
    const std::string suite = result.id.substr(0, result.id.find('.'));
    if (result.real_model || std::ranges::count(report.named, result.id) > result.judged())
      remarks[suite].add({.skips = result.skips, .notes = result.notes});
    if (result.planned > 0) offered.insert(suite);
    result.edge_counts.clear();
    suites[suite].add(result);
  }
  std::string text;
  for (const auto& [name, suite] : suites) {
    if (judged_any && report.named.empty() && !offered.contains(name) && !remarks.contains(name)) {
      text += fmt::format("{:<9} not offered, {} skipped\n", printable(name), suite.skipped());
      continue;
    }
    const bool asked_in_vain =
        suite.judged() == 0 && (!judged_any || std::ranges::count(report.named, name) != 0);
    const PropertyResult& shown = asked_in_vain ? suite : remarks[name];
    text += suite_line(name, suite) + commonest("notes", shown.notes) +
            commonest("skipped", shown.skips);
  }
  return text;
}

}  // namespace

std::string heading_of(const RunReport& report) {
  std::string text =
      fmt::format("{}; {} tier, seed {}", report.implementation, report.tier, report.seed);
  if (report.shard.count > 1)
    text += fmt::format(", shard {}/{}", report.shard.number, report.shard.count);
  return printable(text) + "\n\n";
}

std::string to_text(const PropertyResult& result) {
  std::string text = counts_line(result) + commonest("notes", result.notes) +
                     commonest("skipped", result.skips) +
                     commonest("known", result.failed_as_expected);
  if (const std::string failures = failures_of_all_cases(result); !failures.empty())
    text += "\n" + failures;
  for (const Finding& finding : result.findings) text += "\n" + to_text(finding);
  return result.findings.empty() ? text : text + "\n";
}

std::string RunText::of(const PropertyResult& result) {
  if (verbose_) return to_text(result);
  std::string text;
  const auto add = [&](const std::string& lines, bool is_repeat) {
    text += std::exchange(in_repeats_, is_repeat) && !is_repeat ? "\n" + lines : lines;
  };
  if (const std::string failures = failures_of_all_cases(result); !failures.empty())
    add(failures, false);
  for (const Finding& finding : result.findings) {
    const auto earlier =
        std::ranges::find_if(shown_, [&](const Finding& other) { return finding.repeats(other); });
    if (earlier == shown_.end()) {
      add(to_text(finding) + "\n", false);
      shown_.push_back(finding);
    } else {
      add(printable(
              fmt::format("{} fails too, with the trigger of {}\n", result.id, earlier->property)),
          true);
    }
  }
  return text;
}

std::string RunText::summary_of(const RunReport& report) const {
  std::string text =
      verbose_ ? reach_lines(report.properties) : (in_repeats_ ? "\n" : "") + suite_lines(report);
  text += kernel_lines(report.kernel_counts());
  if (!report.emulated.empty())
    text += "\n" + printable(qc::summary_of(report.interpreter_use().executed));
  for (const auto& [operation, reason] : report.withdrawn)
    text += fmt::format("\nWITHDRAWN {}: {}\n", operation, indented(reason, 2));
  const Words unchecked = report.unchecked();
  if (!unchecked.empty()) text += "\n";
  for (const std::string& complaint : unchecked)
    text += "NOT CHECKED: " + printable(complaint) + "\n";
  for (const std::string& complaint : report.stale_entries())
    text += "\nFAILED: " + printable(complaint) + "\n";
  const RunTotals totals = report.totals();
  text += fmt::format("\n{} passed, {} failed, {} skipped", totals.passed, totals.failed,
                      totals.skipped);
  if (totals.expected_failures > 0)
    text += fmt::format(", {} failed as expected", totals.expected_failures);
  if (totals.biased > 0) text += fmt::format("; the test of gain failed in {}", totals.biased);
  if (totals.missed_edges > 0)
    text += fmt::format("; {} edge classes never hit", totals.missed_edges);
  if (totals.judged == 0) {
    text += "; nothing was checked";
  } else if (!unchecked.empty()) {
    text += "; not all that was asked for was checked";
  }
  if (!report.error.empty()) text += "; the run is incomplete";
  return text + "\n";
}

}  // namespace qc
