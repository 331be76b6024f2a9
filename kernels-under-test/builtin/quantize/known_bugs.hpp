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

}  // namespace builtin::bugs
