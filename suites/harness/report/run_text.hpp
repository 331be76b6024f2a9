// A run as it is printed. What passes is brief; the reports have the rest.
#pragma once

#include <string>
#include <vector>

#include "suites/harness/report/run_report.hpp"

namespace qc {

/// The implementation, the tier, the seed and the shard.
std::string heading_of(const RunReport& report);
/// A line of counts, then the commonest skips and notes, and the failures.
std::string to_text(const PropertyResult& result);

/// The text of one run, piece by piece.
class RunText {
 public:
  /// If `verbose`, every property has all of to_text().
  explicit RunText(bool verbose) : verbose_(verbose) {}

  /// Otherwise it has only its failures, and one that repeats an earlier one has a single line.
  std::string of(const PropertyResult& result);
  /// A line for each suite unless `verbose`, what was not checked, stale entries, and the totals.
  std::string summary_of(const RunReport& report) const;

 private:
  bool verbose_;
  std::vector<Finding> shown_;
  /// The last text ended with a repeat, and so with no empty line.
  bool in_repeats_ = false;
};

}  // namespace qc
