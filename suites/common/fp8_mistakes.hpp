// The mistakes that are tried on a wrong output of an operation with quantized activations.
// What each function is given must outlive what it returns.
#pragma once

#include <functional>
#include <vector>

#include "generators/cases/linear/gemm_data.hpp"
#include "suites/common/layer_mistakes.hpp"

namespace qc {

using GemmReference = std::function<Estimates(const Estimates& input, const WeightMatrix& weights)>;

/// `input` is what `codes` and `scales` should stand for.
Suspects gemm_suspects(const Tensor& codes, const StridedTensor& scales, const Estimates& input,
                       const BlockScaled& weights, GemmReference reference);

/// For processed weights, each a code times its scale.
Suspects fp8_weight_suspects(const Grid<double>& expected);

using QuantizedLayerReference = std::function<Estimates(
    const std::vector<Expert>&, const RoutedTokens&, const ActivationQuantizers&)>;

Suspects quantized_layer_suspects(const std::vector<Expert>& experts, const RoutedTokens& tokens,
                                  Parallelism parallelism, const ActivationQuantizers& quantizers,
                                  QuantizedLayerReference reference);

}  // namespace qc
