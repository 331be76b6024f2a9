// The mistakes that are tried on a wrong output of a block-scaled GEMM.
// What each function is given must outlive what it returns.
#pragma once

#include <functional>

#include "generators/cases/linear/gemm_data.hpp"
#include "suites/harness/check/stride_contract.hpp"

namespace qc {

using GemmReference = std::function<Estimates(const Estimates& input, const WeightMatrix& weights)>;

/// `input` is what `codes` and `scales` should stand for.
Hypotheses gemm_hypotheses(const Tensor& codes, const StridedTensor& scales, const Estimates& input,
                           const BlockScaled& weights, GemmReference reference);

}  // namespace qc
