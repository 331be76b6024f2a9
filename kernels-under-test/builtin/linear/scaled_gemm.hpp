// The GEMM of two matrices of codes and scales.
#pragma once

#include "builtin/support/arithmetic.hpp"
#include "builtin/support/scaled_view.hpp"

namespace builtin {

/// Gives each row of the output an expert of its own.
struct ExpertChoice {
  /// One for each row of the output. Null: the weights are one matrix.
  const int* ids = nullptr;
  /// The weights hold the experts [first, first + count), this many bytes apart.
  int first = 0;
  int count = 1;
  std::int64_t stride = 0;
  int outputs_per_input = 1;

  /// A row's expert, counted from `first`.
  __device__ int of(std::int64_t row) const { return ids == nullptr ? 0 : ids[row] - first; }
  __device__ bool holds(int expert) const { return expert >= 0 && expert < count; }
};

/// output = input · weightsᵀ. Rows whose expert is not among the weights become zero. An output of
/// [splits, M, N] gets the partial sums of that many slices of K. int8 operands have
/// one scale for each row, and K is not sliced.
void scaled_gemm(const ScaledView& input, const ScaledView& weights, const ExpertChoice& experts,
                 const Arithmetic& arithmetic, const DeviceTensor& output);

/// The same float32 matrix, with column-major bytes.
DeviceTensor column_major_copy(const DeviceTensor& matrix);

}  // namespace builtin
