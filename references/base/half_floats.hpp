// Minifloat::decode for the two types that are read in bulk, several times as fast.
#pragma once

#include <bit>
#include <cstdint>

namespace qc {

inline float decode_bfloat16(std::uint32_t code) {
  return std::bit_cast<float>(code << 16);
}

inline float decode_float16(std::uint32_t code) {
  const std::uint32_t moved = (code & 0x8000) << 16 | (code & 0x7FFF) << 13;
  const bool finite = (code & 0x7C00) != 0x7C00;
  // The two exponent biases differ by 112.
  return finite ? std::bit_cast<float>(moved) * 0x1p112F : std::bit_cast<float>(moved | 0x7F800000);
}

}  // namespace qc
