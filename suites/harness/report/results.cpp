#include "suites/harness/report/results.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "suites/harness/check/judge.hpp"

namespace qc {
namespace {

constexpr Index kMostFailures = 5;

Index total_of(const Counts& counts) {
  Index total = 0;
  for (const auto& [key, count] : counts) total += count;
  return total;
}

void add_to(Counts& total, const Counts& counts) {
  for (const auto& [key, count] : counts) total[key] += count;
}

void raise_to(Counts& largest, const Counts& sizes) {
  for (const auto& [name, size] : sizes) largest[name] = std::max(largest[name], size);
}

Index& count_for(const CaseOutcome& outcome, CellCounts& cell) {
  if (outcome.finding) return cell.failed;
  if (outcome.excused_by) return cell.expected_failures;
  return outcome.skipped_because || outcome.evidence.declined ? cell.unchecked : cell.passed;
}

}  // namespace

bool Finding::repeats(const Finding& other) const {
  if (entry.is_null() || other.entry.is_null()) return false;
  // Cases that were read from files have their parameters in another order.
  const auto same = [&](const char* member) {
    return nlohmann::json(entry.value(member, Json())) ==
           nlohmann::json(other.entry.value(member, Json()));
  };
  const std::optional<Cause>& cause = failure.diagnosis.cause;
  const std::optional<Cause>& earlier = other.failure.diagnosis.cause;
  return same("property") && same("params") && same("kind") &&
         failure.operation == other.failure.operation &&
         (!cause || (earlier && cause->words == earlier->words));
}

bool PropertyResult::add(Index index, const CaseOutcome& outcome) {
  if (index < planned) ++completed;
  for (auto& [name, count] : edge_counts) count += std::ranges::count(outcome.edges, name);
  if (!outcome.cell.first.empty()) ++count_for(outcome, coverage[outcome.cell]);
  for (const std::string& kernel : outcome.evidence.kernels) ++kernels[kernel];
  add_to(instructions, outcome.evidence.instructions);

  if (outcome.finding) {
    ++failed;
    if (has_finding(outcome.finding->failure.kind)) return false;
    findings.push_back(*outcome.finding);
    return true;
  }
  if (outcome.excused_by) {
    ++failed_as_expected[*outcome.excused_by];
  } else if (outcome.skipped_because) {
    ++skips[*outcome.skipped_because];
  } else {
    const Evidence& evidence = outcome.evidence;
    ++passed;
    if (evidence.declined) ++declined;
    for (const std::string& note : evidence.notes) ++notes[note];
    worst_ratio = std::max(worst_ratio, evidence.worst_ratio);
    if (evidence.slack > 0) slacks.push_back(evidence.slack);
    if (!evidence.declined) raise_to(largest, outcome.sizes);
    // The outputs of one case share their weights, so together they count once.
    for (const auto& [group, sums] : evidence.gains) {
      gains[group].add(sums.mean());
      if (group == kAllOutputs && !outcome.cell.first.empty())
        gains[outcome.cell.first].add(sums.mean());
    }
  }
  return false;
}

void PropertyResult::add(const PropertyResult& shard) {
  completed += shard.completed;
  passed += shard.passed;
  declined += shard.declined;
  failed += shard.failed;
  add_to(skips, shard.skips);
  add_to(notes, shard.notes);
  add_to(kernels, shard.kernels);
  add_to(instructions, shard.instructions);
  add_to(failed_as_expected, shard.failed_as_expected);
  for (std::size_t edge = 0; edge < edge_counts.size(); ++edge)
    edge_counts[edge].second += shard.edge_counts.at(edge).second;
  for (const auto& [key, counts] : shard.coverage) {
    CellCounts& cell = coverage[key];
    cell.passed += counts.passed;
    cell.failed += counts.failed;
    cell.expected_failures += counts.expected_failures;
    cell.unchecked += counts.unchecked;
  }
  for (const Finding& finding : shard.findings) {
    if (!has_finding(finding.failure.kind)) findings.push_back(finding);
  }
  worst_ratio = std::max(worst_ratio, shard.worst_ratio);
  slacks.insert(slacks.end(), shard.slacks.begin(), shard.slacks.end());
  for (const auto& [group, sums] : shard.gains) gains[group].add(sums);
  raise_to(largest, shard.largest);
}

bool PropertyResult::has_failed_enough() const {
  return failed >= kMostFailures || has_finding(FailureKind::kHang);
}

Index PropertyResult::skipped() const {
  return total_of(skips);
}

Index PropertyResult::expected_failures() const {
  return total_of(failed_as_expected);
}

double PropertyResult::median_slack() const {
  return median_of(slacks);
}

std::vector<std::string> PropertyResult::missed_edges() const {
  if (completed < planned || failed > 0) return {};
  std::vector<std::string> missed;
  for (const auto& [name, count] : edge_counts) {
    if (count == 0) missed.push_back(name);
  }
  return missed;
}

std::string PropertyResult::bias() const {
  const GainGroups::value_type* worst = nullptr;
  const auto size_of = [](const auto& group) { return std::abs(group.second.mean().slope); };
  for (const auto& group : gains) {
    if (group.second.is_biased() && (worst == nullptr || size_of(group) > size_of(*worst)))
      worst = &group;
  }
  if (failed > 0 || worst == nullptr) return "";
  // A narrower group is named only where it stands out.
  const auto& all = *gains.find(kAllOutputs);
  if (all.second.is_biased() && size_of(*worst) < 1.5 * size_of(all)) worst = &all;
  const auto [slope, above, below] = worst->second.mean();
  return fmt::format(
      "{}: they are {:.2g}% too {} on average over {} cases, and rounding explains {:.2g}%{}",
      worst->first, 100 * std::abs(slope), slope > 0 ? "large" : "small", worst->second.count,
      100 * (slope > 0 ? above : below), slope > 0 ? "" : ". A store that truncates does that");
}

bool PropertyResult::has_finding(FailureKind kind) const {
  return std::ranges::any_of(findings,
                             [&](const Finding& known) { return known.failure.kind == kind; });
}

}  // namespace qc
