#pragma once

#include <vector>

#include "references/formats/weight_matrix.hpp"
#include "references/ops/estimate.hpp"
#include "references/ops/numerics.hpp"

namespace qc {

/// The part of a weight matrix that one rank holds.
struct WeightBlock {
  explicit WeightBlock(const WeightMatrix& whole)
      : matrix(&whole), rows{0, whole.rows()}, cols{0, whole.cols()} {}
  WeightBlock(const WeightMatrix& whole, Range some_rows, Range some_cols)
      : matrix(&whole), rows(some_rows), cols(some_cols) {}

  const WeightMatrix* matrix;
  Range rows;
  Range cols;
};

/// x · weightsᵀ for each slice of K that `numerics` allows, as it stands in the float32
/// accumulator. `x` is [M, weights.cols.count] of `dtype`; each result is [M, weights.rows.count].
std::vector<Estimates> gemm_slices(const Estimates& x, const WeightBlock& weights, DType dtype,
                                   const Numerics& numerics);

/// The slices of one element, summed. It is rounded to `dtype` if `stored`, or if K may be split.
Estimate sum_of_slices(const std::vector<Estimates>& slices, Index row, Index col, DType dtype,
                       const Numerics& numerics, bool stored);

/// x · weightsᵀ, rounded as by sum_of_slices.
Estimates gemm(const Estimates& x, const WeightBlock& weights, DType dtype,
               const Numerics& numerics, bool stored = true);

/// Quantized activations, each a code times its scale, as the `x` of the functions above. Their
/// scale is one more rounding, and an implementation that may round dequantized weights may round
/// these too.
Estimates as_scaled_input(Estimates x, DType dtype, const Numerics& numerics);

}  // namespace qc
