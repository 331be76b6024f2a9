// The cases of `fp8.moe` and its siblings: layers with FP8 or MXFP4 activations, at the sizes where
// their kernels change paths. They name a MoeCase by the unit of its scales.
#pragma once

#include "generators/cases/moe/support.hpp"
#include "generators/space/product_space.hpp"

namespace qc {

/// "tensor", "channel", "block" or "mx": the parameter "scales".
std::string unit_of_scales(const Quantization& weights);
/// The scheme, with its activations in this type if they are FP8.
Scheme running_as(Scheme scheme, DType fp8_type);

/// Throws InputError if the parameters make no case.
MoeCase fp8_layer_case(const Params& params);

enum class Fp8LayerFocus { kDense, kProbes, kWeights };

UnionSpace fp8_layer_cases(const MoeSupport& support, const std::vector<DType>& fp8_types,
                           Fp8LayerFocus focus, Tier tier);

}  // namespace qc
