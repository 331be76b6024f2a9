// Exact cases: data on which no step that a preset permits has anything to round. Inputs are all of
// one magnitude, weights are few small integers times powers of two, and the magnitudes in any sum
// add up to no more than bfloat16 can count, so its order does not matter either.
#pragma once

#include "generators/space/random.hpp"
#include "generators/weights/quantized_matrix.hpp"
#include "references/bounds/numerics.hpp"
#include "references/quant/quantizer.hpp"

namespace qc {

/// The integers up to this are exact in every type of activations.
inline constexpr Index kExactCount = 256;

/// Whether the layout holds scales that are powers of two.
bool can_be_exact(const Scheme& scheme, DType dtype);

/// A matrix of zeros, but for a few weights that are spread evenly over its columns.
struct SparseRows {
  Index per_row = 1;
  /// Each is `unit` times an integer of at most this size, and with `two_scales` perhaps twice
  /// that.
  Index largest = 1;
  bool two_scales = false;
  double unit = 1;
  /// The weight is `unit`, in this column of each row. -1: they are random.
  Index only_column = -1;
};
QuantizedMatrix sparse_matrix(const Scheme& scheme, DType dtype, Index rows, Index cols,
                              const SparseRows& pattern, Random random);

/// The same weights, for a reference that need not allow for how a zero point is subtracted: on
/// exact data, no way to do that rounds, unless the accumulator itself is inexact.
SharedWeights with_exact_zero_points(SharedWeights weights);

/// A static scale under which ±`magnitude` is a code.
InputScale exact_input_scale(const ActivationQuantization& activations, double magnitude);

/// False if the numerics or the quantizer make some step of an exact case inexact after all. The
/// quantizer's inputs are ±`magnitude`.
bool stays_exact(const Numerics& numerics, const std::optional<Quantizer>& quantizer,
                 double magnitude);

}  // namespace qc
