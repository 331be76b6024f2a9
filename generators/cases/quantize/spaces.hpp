// The cases of the fused operations, of the GEMMs, and of the one feeding the other.
#pragma once

#include "generators/cases/quantize/support.hpp"
#include "generators/space/product_space.hpp"

namespace qc {

inline constexpr std::string_view kPlainGemm = "fp8.gemm";
inline constexpr std::string_view kShuffledGemm = "fp8.gemm_shuffled";
/// A feature, and the form of scales that it adds.
inline constexpr const char* kPackedExponents = "packed-exponents";

UnionSpace quant_cases(const Fp8Support& producer, Tier tier);
/// Empty if no producer has that feature.
UnionSpace packed_cases(const std::vector<Fp8Support>& producers);
UnionSpace gemm_cases(const Fp8Support& gemm, Tier tier);
/// Empty if no producer writes what the GEMM reads.
UnionSpace pipeline_cases(const std::vector<Fp8Support>& producers, const Fp8Support& gemm,
                          Tier tier);

}  // namespace qc
