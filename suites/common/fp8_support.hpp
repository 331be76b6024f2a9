// What an implementation declares of the operations with FP8 and MXFP4 activations.
#pragma once

#include <vector>

#include "generators/cases/linear/gemm_data.hpp"
#include "generators/cases/quantize/support.hpp"
#include "suites/common/schemes.hpp"
#include "suites/harness/check/property.hpp"

namespace qc {

/// Throws Skip if the operation is not offered.
Fp8Support fp8_support(const Declaration& declaration, std::string_view operation);
/// Those of the three fused operations that are offered.
std::vector<Fp8Support> offered_producers(const Declaration& declaration);
std::vector<DType> declared_fp8_types(const Declaration& declaration, std::string_view scope);

/// input · weightsᵀ, within the declared numerics.
Estimates block_scaled_product(const Estimates& input, const WeightMatrix& weights, DType dtype,
                               const Declaration& declaration);

/// An output beside its reference, as a test with a fixed tolerance has them: quantized values are
/// multiplied by their scales. The catch-rate benchmark judges these, on the suite's own cases.
struct PlainOutput {
  Grid<double> actual;
  Estimates expected;
};
}  // namespace qc
