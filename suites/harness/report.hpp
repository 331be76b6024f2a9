// Results as text and as JSON.
#pragma once

#include <string>
#include <vector>

#include "suites/harness/runner.hpp"

namespace qc {

struct RunTotals {
  explicit RunTotals(const std::vector<PropertyResult>& results);

  Index passed = 0;
  Index failed = 0;
  Index skipped = 0;
  Index expected_failures = 0;
  Index missed_edges = 0;
  /// Cases whose results were judged: not skipped, and not refused outside the declaration.
  Index judged = 0;
};

/// "  label     text", with the text's further lines aligned under its first.
std::string field(std::string_view label, std::string_view text);

/// "builtin on gfx1100, emulated on the CPU, with BUG on"
std::string describe(const Implementation& implementation);

std::string to_text(const Finding& finding);
/// A line of counts, then the property's edge classes, skips and findings.
std::string to_text(const PropertyResult& result);
std::string to_text(const RunTotals& totals);

JsonValue to_json(const Failure& failure);
JsonValue to_json(const Finding& finding);
JsonValue to_json(const PropertyResult& result);

}  // namespace qc
