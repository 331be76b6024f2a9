#pragma once

#include <optional>
#include <span>
#include <string>

#include "suites/harness/run/runner.hpp"

namespace qc {

/// The same cases of one property, on an implementation from before a change and on one from after.
struct RedGreenResult {
  /// A number of cases, and the first of them, shrunk.
  struct Group {
    Index count = 0;
    std::optional<Finding> witness;
  };

  std::string id;
  /// Those that both sides ran.
  Index cases = 0;
  Group fixed;
  Group regressed;
  Group failing_on_both;
  std::string skipped_because;
};

/// The cases are those of green's declaration. Failures that `options` expects of green count as
/// none on either side.
RedGreenResult run_red_and_green(const Property& property, std::span<const Property> properties,
                                 Implementation& red, Implementation& green,
                                 const RunOptions& options);

}  // namespace qc
