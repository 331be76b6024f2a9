// The orders in which AITER's matrix kernels want weights and scales.
#pragma once

#include "references/base/tensor.hpp"

namespace qc {

inline constexpr Index kShuffledRowMultiple = 16;
inline constexpr Index kShuffledByteMultiple = 32;

/// The (16, 16) shuffle of one-byte elements: tiles of 16 rows by 16 bytes, one after another. The
/// shape stays, and all dimensions but the last count as rows.
Tensor shuffled_weights(const Tensor& weights);
Tensor unshuffled_weights(const Tensor& shuffled);

/// The shape that a [rows, groups] matrix of e8m0 scales is padded to before it is shuffled.
Shape padded_scales_shape(Index rows, Index groups);
/// The [rows, groups] scales that a shuffled matrix holds. Its padding may be anything.
Tensor unshuffled_scales(const Tensor& shuffled, Index rows, Index groups);

}  // namespace qc
