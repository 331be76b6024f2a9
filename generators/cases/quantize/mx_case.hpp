// The cases of the MXFP4 quantizer, and their data.
#pragma once

#include "generators/cases/quantize/support.hpp"
#include "generators/space/product_space.hpp"
#include "references/base/tensor.hpp"

namespace qc {

inline constexpr std::string_view kMxQuant = "fp8.mx_quant";
inline constexpr Index kMxGroupSize = 32;

UnionSpace mx_quant_cases(const Fp8Support& support, Tier tier);

/// [rows, groups · 32], where every group has a magnitude of its own. A function of the parameters
/// alone, which saved cases depend on.
Tensor make_mx_input(const Params& params);

}  // namespace qc
