// Wrong code, which only the known bugs call.
#pragma once

#include <algorithm>

#include "builtin/support/tensor.hpp"

namespace builtin::bugs {

/// The order in which Marlin's epilogue holds 32 outputs: pairs that lie 8 apart come together.
inline void permute_as_tiles(HostTensor& row) {
  const HostTensor plain = row;
  const std::int64_t width = element_bytes(row.dtype);
  for (std::int64_t i = 0; !row.empty() && i < row.shape.back() / 32 * 32; ++i) {
    const std::int64_t source = i / 32 * 32 + i % 8 / 2 * 8 + i % 32 / 8 * 2 + i % 2;
    std::copy_n(&plain.bytes[source * width], width, &row.bytes[i * width]);
  }
}

}  // namespace builtin::bugs
