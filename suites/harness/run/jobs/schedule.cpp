#include "suites/harness/run/jobs/schedule.hpp"

#include <utility>

namespace qc {

Schedule::Schedule(RunReport& report, bool endless) : report_(report), endless_(endless) {
  for (PropertyResult& result : report.properties) {
    const Index first = report.shard.first_case_of(result.id);
    lanes_.push_back({.share = ceil_div(result.planned - first, report.shard.count),
                      .to_start = first,
                      .to_count = first});
    // A property that cannot run is one skip, and that belongs to one shard.
    if (first != 0) result.skips.clear();
  }
}

bool Schedule::has_next() const {
  for (Index property = 0; property < std::ssize(lanes_); ++property) {
    if (has_cases(property)) return true;
  }
  return !studies_.empty();
}

std::optional<Task> Schedule::next() {
  if (!studies_.empty()) {
    Task study = std::move(studies_.front());
    studies_.pop_front();
    return study;
  }
  const auto progress = [&](Index property) {
    return static_cast<double>(lanes_[property].to_start) /
           static_cast<double>(report_.properties[property].planned);
  };
  std::optional<Index> chosen;
  for (Index property = 0; property < std::ssize(lanes_); ++property) {
    if (has_cases(property) && (!chosen || (endless_ && progress(property) < progress(*chosen))))
      chosen = property;
  }
  if (!chosen) return std::nullopt;
  Index& index = lanes_[*chosen].to_start;
  return Task{*chosen, std::exchange(index, index + report_.shard.count)};
}

void Schedule::record(Index property, Index index, const CaseOutcome& outcome) {
  Lane& lane = lanes_.at(property);
  lane.early.emplace(index, outcome);
  while (const auto due = lane.early.extract(lane.to_count)) {
    count(property, due.key(), due.mapped());
    lane.to_count += report_.shard.count;
  }
}

void Schedule::record(Index property, const Finding& studied) {
  for (Finding& finding : report_.properties.at(property).findings) {
    if (finding.failure.kind == studied.failure.kind) finding = studied;
  }
  --lanes_[property].open_studies;
}

void Schedule::stop(const std::string& reason) {
  stopped_because_ = reason;
}

void Schedule::abandon(const std::string& reason) {
  stop(reason);
  for (Index property = 0; property < std::ssize(lanes_); ++property) {
    Lane& lane = lanes_[property];
    for (const auto& [index, outcome] : std::exchange(lane.early, {}))
      count(property, index, outcome);
    lane.to_count = lane.to_start;
    lane.open_studies = 0;
  }
  studies_.clear();
}

bool Schedule::conclude(Index property) {
  Lane& lane = lanes_.at(property);
  if (lane.concluded) return true;
  PropertyResult& result = report_.properties[property];
  const bool awaits_cases = lane.to_count < lane.to_start && !result.has_failed_enough();
  if (has_cases(property) || awaits_cases || lane.open_studies > 0) return false;

  if (const Index left = lane.share - result.completed; left > 0)
    result.skips[result.has_failed_enough() ? kAlreadyFailed : stopped_because_.value()] += left;
  lane.concluded = true;
  return true;
}

Index Schedule::size() const {
  Index cases = 0;
  for (const Lane& lane : lanes_) cases += lane.share;
  return cases;
}

bool Schedule::has_cases(Index property) const {
  const PropertyResult& result = report_.properties[property];
  if (stopped_because_ || result.has_failed_enough()) return false;
  return endless_ ? result.planned > 0 : lanes_[property].to_start < result.planned;
}

void Schedule::count(Index property, Index index, const CaseOutcome& outcome) {
  PropertyResult& result = report_.properties[property];
  // A run with one job would not have started this case.
  if (result.has_failed_enough()) return;
  for (const Index position : outcome.entries) {
    EntryStatus& entry = report_.entries.at(position);
    ++(outcome.excused_by ? entry.failed : entry.passed);
  }
  if (result.add(index, outcome)) {
    studies_.push_back({property, index, outcome.finding});
    ++lanes_[property].open_studies;
  }
}

}  // namespace qc
