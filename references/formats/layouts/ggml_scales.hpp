// The floats in ggml's blocks. Every other field is an integer, of which any value is valid, so a
// weight is finite if these are.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "references/formats/layouts/ggml_blocks.hpp"

namespace qc {

/// A block's scale, its scale and its minimum, or the scales of its groups.
struct BlockScales {
  /// That of the BlockType.
  std::string_view id;
  /// Of the first, in the block. The others follow it.
  Index offset = 0;
  Index count = 1;
  DType dtype = DType::kF16;
  /// Each of four 16-bit words holds a nibble of the scale, in its top bits.
  bool in_nibbles = false;
};

/// For a quantized type.
const BlockScales& scales_of(const BlockType& type);

/// Replaces `scales` with those of whole blocks of a quantized type, side by side.
void gather_scales(const BlockType& type, std::span<const std::byte> blocks,
                   std::vector<std::byte>& scales);

}  // namespace qc
