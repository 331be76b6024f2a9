#pragma once

#include "generators/model/model.hpp"
#include "references/bounds/numerics.hpp"
#include "suites/harness/check/trial.hpp"

namespace qc {

/// The mistakes that are tried on a wrong output of one rank of a dense module. `weights` and
/// `input`, which is the rank's, must outlive the result.
Hypotheses linear_hypotheses(ModuleKind kind, const ModuleWeights& weights, Index rank, Index ranks,
                             const Tensor& input, const Numerics& numerics);

}  // namespace qc
