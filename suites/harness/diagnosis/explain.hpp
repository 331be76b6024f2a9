#pragma once

#include "suites/harness/check/property.hpp"

namespace qc {

/// Runs a case that failed again, to find where its errors lie and their cause. Gives the failure
/// with that diagnosis. `at_stage` is the failure of the first stage that fails alone, or null.
Failure explained(const Property& property, const Params& params, const Failure& failure,
                  const Failure* at_stage, Implementation& implementation);

}  // namespace qc
