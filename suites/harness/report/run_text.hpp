// A run as it is printed. What passes is brief; the reports have the rest.
#pragma once

#include <string>

#include "suites/harness/report/run_report.hpp"

namespace qc {

/// The implementation, the tier, the seed and the shard.
std::string heading_of(const RunReport& report);
/// A line of counts, then the commonest skips and notes, and the failures.
std::string to_text(const PropertyResult& result);
/// Stale entries, and the totals.
std::string summary_of(const RunReport& report);

}  // namespace qc
