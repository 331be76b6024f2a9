// Naming the cause of a failure. A small case fits many mistakes, so a cause is named only if it
// also explains a second case, which is larger and has other data.
#pragma once

#include "suites/harness/diagnosis/experiments.hpp"

namespace qc {

/// Changes a case so that fewer mistakes look alike in it. The change is kept if it still fails.
using RegisteredEnrichment = Registered<Params (*)(Params)>;

/// Gives the failure with a diagnosis: where its errors lie, and their cause. `at_stage` runs the
/// first stage that fails alone, and is empty if none does.
Failure explained(const Params& params, const Failure& failure, const UsualValues& usual,
                  const Rerun& rerun, const Rerun& at_stage);

}  // namespace qc
