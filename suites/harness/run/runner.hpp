// Running cases in this process. jobs/ spreads a whole run over several.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "suites/harness/report/results.hpp"
#include "suites/harness/run/case_plan.hpp"

namespace qc {

/// How one case ended. With neither a failure nor a reason to skip, it passed.
struct CaseResult {
  std::optional<Failure> failure;
  std::optional<std::string> skipped_because;
  Evidence evidence;
};

/// Leaves a worker that the next case can trust. Throws DeviceLost, as all below do.
CaseResult run_case(const Property& property, const Params& params, Implementation& implementation,
                    bool explain = false);
/// Keeps the worker after wrong values, for experiments on what it carries from launch to launch.
CaseResult run_case_in_place(const Property& property, const Params& params,
                             Implementation& implementation, bool explain = false);

/// Runs a case that failed again, to see how often it fails, and to find its cause and its stage
/// among `properties`. It stays a failure even if it never fails again.
Finding investigate(const Property& property, const Params& params, const Failure& failure,
                    std::span<const Property> properties, Implementation& implementation);

/// The cases of one property, on one implementation. All the arguments must outlive it.
class PropertyRun {
 public:
  /// `properties` are those of the property's suite. Throws Skip, as CasePlan does.
  PropertyRun(const Property& property, std::span<const Property> properties,
              Implementation& implementation, const RunOptions& options);

  const CasePlan& plan() const { return plan_; }
  /// The result before any case has run.
  PropertyResult empty_result() const;
  CaseOutcome run(Index index) const;
  /// Shrinks a case that failed, and investigates what is left.
  Finding study(Index index, Failure failure) const;

 private:
  const ExpectedFailure* excuse_for(const Params& params, const Failure& failure) const;

  const Property& property_;
  std::span<const Property> properties_;
  Implementation& implementation_;
  const RunOptions& options_;
  CasePlan plan_;
};

/// All the planned cases, in order. `properties` are those of the property's suite.
PropertyResult run_property(const Property& property, std::span<const Property> properties,
                            Implementation& implementation, const RunOptions& options);

}  // namespace qc
