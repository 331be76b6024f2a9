// Running cases in this process. jobs/ spreads a whole run over several.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "suites/harness/report/results.hpp"
#include "suites/harness/run/case_plan.hpp"

namespace qc {

/// Leaves a worker that the next case can trust. Throws DeviceLost, as all below do.
CaseResult run_case(const Property& property, const Params& params, Implementation& implementation,
                    const TrialOptions& options = {});

/// Runs a case that failed again, to see how often it fails, and to find its cause and its stage.
/// It stays a failure even if it never fails again. Given time, this also finds its trigger.
Finding investigate(const Property& property, const Params& params, const Failure& failure,
                    Implementation& implementation, std::chrono::seconds trigger_budget = {});

/// One case, with its result on each of a runner's implementations.
struct CaseRun {
  Params params;
  std::vector<CaseResult> results;
  std::chrono::duration<double> taken;
};

/// The cases of one property, on one implementation or on several. The last is the one under test:
/// its declaration decides the cases, and expected failures are its own.
class Runner {
 public:
  /// All must outlive it. There are no cases if any implementation offers nothing to check.
  Runner(const Property& property, std::vector<Implementation*> implementations,
         const RunOptions& options);

  const CasePlan& plan() const { return plan_.value(); }
  const std::string& skipped_because() const { return skipped_because_; }
  CaseRun run(const Params& params) const;
  /// Runs the plan in order until `stop` returns true. With a `patience` above 1, it goes on to
  /// that many times the plan's cases.
  void run_until(const std::function<bool(const CaseRun&)>& stop, Index patience = 1) const;

  /// The result before any case has run.
  PropertyResult empty_result() const;
  CaseOutcome outcome_of(const CaseRun& ran) const;
  /// The entry that expects the failure of the implementation under test, or null.
  const ExpectedFailure* excuse_for(const CaseRun& ran) const;

  /// Shrinks a case that failed on the implementation at position `side`, through cases that fail
  /// there in the same way and that `counts` accepts. It then investigates what is left.
  Finding study(const Params& params, std::size_t side, Failure failure,
                const std::function<bool(const CaseRun&)>& counts) const;
  /// The same for the implementation under test, through failures that are not expected.
  Finding study(const Params& params, const Failure& failure) const;

 private:
  const Property& property_;
  std::vector<Implementation*> implementations_;
  const RunOptions& options_;
  std::optional<CasePlan> plan_;
  /// Why there is no plan.
  std::string skipped_because_;
};

/// Adds up the planned cases, until the property has failed enough.
PropertyResult run_property(const Property& property, Implementation& implementation,
                            const RunOptions& options);

}  // namespace qc
