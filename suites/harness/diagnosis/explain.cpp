#include "suites/harness/diagnosis/explain.hpp"

#include "suites/harness/diagnosis/experiments.hpp"
#include "suites/harness/run/runner.hpp"

namespace qc {

Failure explained(const Property& property, const Params& params, const Failure& failure,
                  const Failure* at_stage, Implementation& implementation) {
  if (failure.kind != FailureKind::kWrongValues && failure.kind != FailureKind::kWrongLayout)
    return failure;
  const std::optional<Failure> again =
      run_case_in_place(property, params, implementation, true).failure;
  Failure result = again && again->kind == failure.kind ? *again : failure;
  std::optional<Cause>& cause = result.diagnosis.cause;
  if (!cause && at_stage != nullptr) cause = at_stage->diagnosis.cause;
  if (failure.kind != FailureKind::kWrongValues) return result;

  result.diagnosis.searched = true;
  if (!again) {
    cause = {MistakeKind::kRace, "the same case passed when it was run again"};
    return result;
  }
  const Experiments experiments(property, params, implementation);
  if (const std::optional<Cause> race = experiments.race()) cause = race;
  if (!cause) cause = experiments.other_cause();
  return result;
}

}  // namespace qc
