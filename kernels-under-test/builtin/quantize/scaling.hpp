// What every quantizing kernel needs to find a scale.
#pragma once

#include <cstdint>

#include "builtin/support/numbers.hpp"

namespace builtin {

/// Keeps the scale of a group of zeros from being zero.
inline constexpr float kLeastAmax = 1e-10F;

struct Add {
  __device__ float operator()(float a, float b) const { return a + b; }
};
struct Larger {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

template <class Combine>
__device__ float over_wave(float value, Combine combine) {
  for (int distance = warpSize / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor(value, distance));
  return value;
}

/// Adds `carry` to the mantissa, and keeps the exponent that results.
__device__ inline float power_of_two_near(float value, std::uint32_t carry) {
  return same_bits<float>((same_bits<std::uint32_t>(value) + carry) & 0x7F800000U);
}

}  // namespace builtin
