// Which of a failing case's parameters matter, and where they turn.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "suites/harness/check/condition.hpp"
#include "suites/harness/diagnosis/usual_values.hpp"

namespace qc {

/// What was seen around one case. Far from it, other conditions may hold.
struct Trigger {
  /// The case passed when any one of these was broken.
  std::vector<Condition> conditions;
  /// It failed with every other value that was tried.
  Words irrelevant;
  /// No other value gave a verdict, or time ran out. Each has the case's own.
  std::vector<Condition> unvaried;
  /// With some other seeds, the case passes.
  bool depends_on_data = false;

  /// The conditions, and the words that could not be varied, such as a layout.
  std::vector<Condition> narrowest() const;
};

/// "fails when hidden equals group_size; any dtype, tokens"
std::string to_string(const Trigger& trigger);

/// Runs the case with each parameter changed alone, and then with those that seem related changed
/// together. `run` may throw InputError for a case that cannot exist.
Trigger find_trigger(const Params& params, const Failure& failure, const UsualValues& usual,
                     std::chrono::seconds budget,
                     const std::function<CaseResult(const Params&)>& run);

}  // namespace qc
