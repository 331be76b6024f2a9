// Wrong code, which only the known bugs call.
#pragma once

#include <cstdint>
#include <string>

#include "builtin/support/numbers.hpp"

namespace builtin::bugs {

/// The form of scales that results when a kernel writes column-major bytes, and its wrapper hands
/// them on with the strides of row-major ones.
inline std::string relabelled(const std::string& form) {
  return form == "column-major" ? "transposed-bytes" : form;
}

/// Sets the last bit, so that a tie rounds away from zero.
__device__ inline float off_a_tie(float value) {
  return same_bits<float>(same_bits<std::uint32_t>(value) | 1U);
}

/// A scale that was inverted for the kernel's use, and inverted again to be stored.
__device__ inline float inverted_twice(float scale) {
  return 1 / (1 / scale);
}

/// An E4M3 byte, read as if it always had a leading one.
__device__ inline float e4m3_as_normal(std::uint8_t byte) {
  return same_bits<float>((byte + (120U << 3)) << 20);
}

/// SiLU by a hardware tanh, which is good to about 11 bits.
__device__ inline float silu_by_fast_tanh(float gate) {
  return gate * (rounded(QC_FLOAT16, 2 / (1 + expf(-gate)) - 1) + 1) / 2;
}

}  // namespace builtin::bugs
