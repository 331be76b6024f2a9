// What the tensors beside a module's codes are for. Tools agree on these names far enough that they
// also hold in layouts that have no decoder.
#pragma once

#include <optional>
#include <string_view>

#include "references/quant/scheme.hpp"

namespace qc {

enum class TensorUse {
  /// Of groups, blocks, channels or the whole matrix.
  kScales,
  /// The second scale, over E4M3 ones.
  kGlobalScale,
  /// The same, stored as its reciprocal.
  kGlobalDivisor,
  kInputScale,
  kInputDivisor,
  /// Of the key-value cache, or of attention's other operands.
  kCacheScale,
  kZeroPoints,
  kInputZeroPoint,
  kGroupIndex,
  kOther,
};

/// By a decoder's suffix, such as "weight_scale".
TensorUse use_of(std::string_view suffix);

/// For GPTQ's layouts, what a reader adds to a stored zero point: 1 in version 1, and 0 in version
/// 2. Their tensors are alike, so only the config tells the two apart.
std::optional<Index> zero_point_offset(const Scheme& scheme);

/// Whether a group index of -1 throughout stands for none, as compressed-tensors has it.
bool may_be_unfilled(std::string_view suffix);

/// Whether each row of the matrix is a row of the codes, and each block of rows one of the scales.
bool stores_rows_in_order(const Scheme& scheme);

}  // namespace qc
