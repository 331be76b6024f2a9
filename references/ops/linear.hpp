#pragma once

#include "references/bounds/estimate.hpp"
#include "references/bounds/numerics.hpp"
#include "references/model/modules.hpp"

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

/// `x` as the layer's GEMM reads it: quantized, if the layer quantizes its input.
Estimates input_of(const Linear& layer, Estimates x, DType dtype, const Numerics& numerics);

/// `numerics`, as they apply to the types that the layer's GEMM multiplies.
Numerics numerics_of(const Linear& layer, const Numerics& numerics);

/// The outputs `rows` of a linear layer, from `x`, which holds its inputs `cols`.
Estimates linear(const Estimates& x, const Linear& layer, Range rows, Range cols, DType dtype,
                 const Numerics& numerics);

}  // namespace qc
