#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "suites/harness/report/run_report.hpp"

namespace qc {

/// A case to run or, if it has a finding, to shrink and investigate.
struct Task {
  /// A position in RunReport::properties.
  Index property = 0;
  Index index = 0;
  std::optional<Finding> finding;
};

/// Hands out the cases of a shard, and counts their outcomes into its report. Each property's are
/// counted in the order of their indices, so the report does not depend on which came back first.
class Schedule {
 public:
  /// The report has the properties' plans, and must outlive this. With `endless`, the properties
  /// take turns and go on past their plans until stop().
  Schedule(RunReport& report, bool endless);

  bool has_next() const;
  /// Nothing, if all that can be done for now has been handed out.
  std::optional<Task> next();
  void record(Index property, Index index, const CaseOutcome& outcome);
  /// Replaces the finding of its kind.
  void record(Index property, const Finding& studied);

  /// Hands out no more cases. Those planned and not run are skipped, for this reason.
  void stop(const std::string& reason);
  /// As stop(), and waits for nothing that was handed out.
  void abandon(const std::string& reason);

  /// The first call that finds a property finished counts its skips. Its result is then final.
  bool conclude(Index property);
  /// The planned cases of this shard.
  Index size() const;

 private:
  struct Lane {
    /// The shard's planned cases of the property.
    Index share = 0;
    /// The indices of the next case to hand out, and of the next to count.
    Index to_start = 0;
    Index to_count = 0;
    /// Outcomes that came back before an earlier one.
    std::map<Index, CaseOutcome> early;
    Index open_studies = 0;
    bool concluded = false;
  };

  bool has_cases(Index property) const;
  void count(Index property, Index index, const CaseOutcome& outcome);

  RunReport& report_;
  bool endless_;
  std::vector<Lane> lanes_;
  std::deque<Task> studies_;
  std::optional<std::string> stopped_because_;
};

}  // namespace qc
