// Results as JSON, and back: they pass between a run's processes, and from shards to `merge`.
// docs/reports.md describes the members.
#pragma once

#include "references/base/json.hpp"
#include "suites/harness/report/results.hpp"

namespace qc {

/// Its kind, operation and message.
Json to_json(const Failure& failure);
Json to_json(const Finding& finding);
Json to_json(const CaseOutcome& outcome);
Json to_json(const PropertyResult& result);

/// These throw InputError.
Finding finding_from(const JsonView& object);
CaseOutcome outcome_from(const JsonView& object);
/// Of the cases' slacks, only the median comes back.
PropertyResult property_result_from(const JsonView& object);

/// A number of cases, small enough that sums of them cannot overflow.
Index count_from(const JsonView& value);

}  // namespace qc
