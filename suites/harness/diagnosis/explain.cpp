#include "suites/harness/diagnosis/explain.hpp"

#include "suites/harness/runner.hpp"

namespace qc {

Failure explained(const Property& property, const Params& params, const Failure& failure,
                  const Failure* at_stage, Implementation& implementation) {
  if (failure.kind != FailureKind::kWrongValues && failure.kind != FailureKind::kWrongLayout)
    return failure;
  const std::optional<Failure> again = run_case(property, params, implementation, true).failure;
  Failure result = again && again->kind == failure.kind ? *again : failure;
  if (!result.diagnosis.cause && at_stage != nullptr)
    result.diagnosis.cause = at_stage->diagnosis.cause;
  return result;
}

}  // namespace qc
