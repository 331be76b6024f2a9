#include "suites/common/extremes.hpp"

#include <utility>

namespace qc {

Check at_extreme_values(Check check) {
  return [check = std::move(check)](const Params& params, Trial& trial) {
    try {
      check(params, trial);
    } catch (const Failure& failure) {
      if (failure.kind != FailureKind::kWeakCase) throw;
      throw Skip("under these numerics, an output of zeros would pass");
    }
  };
}

Check at_extreme_sizes(Check check) {
  return at_extreme_values([check = std::move(check)](const Params& params, Trial& trial) {
    trial.allow_refusal_if("a size this large", [&] { check(params, trial); });
  });
}

}  // namespace qc
