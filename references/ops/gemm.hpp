#pragma once

#include "references/quant/weight_matrix.hpp"
#include "references/bounds/estimate.hpp"
#include "references/bounds/numerics.hpp"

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

/// x · weightsᵀ, for `x` [M, weights.cols.count] of `dtype`. It is rounded to that type if
/// `stored`, or if K may be split.
Estimates gemm(const Estimates& x, const WeightBlock& weights, DType dtype,
               const Numerics& numerics, bool stored = true);

/// Quantized activations, each a code times its scale, as the `x` of gemm(). Their
/// scale is one more rounding, and an implementation that may round dequantized weights may round
/// these too.
Estimates as_scaled_input(Estimates x, DType dtype, const Numerics& numerics);

}  // namespace qc
