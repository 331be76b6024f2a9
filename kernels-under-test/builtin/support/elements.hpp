// The types of codes that weights and activations are quantized to.
#pragma once

#include "builtin/support/fp8.hpp"

namespace builtin {

enum class Element {
  /// Counts from a zero point.
  kUnsigned,
  kInt8,
  kE4m3,
  kE4m3fnuz,
  kE3m2,
  kE2m3,
  kE2m1,
  /// Indexes a table that comes with the weights, as in NF4.
  kTable,
};

/// A float type of eight bits or fewer, with its sign in the highest.
struct SmallFloat {
  int mantissa_bits;
  int bias;
  float max;

  /// Rounds to nearest, ties to even, and saturates.
  __host__ __device__ float nearest(float value) const {
    const std::uint32_t code = minifloat::encode(fminf(fabsf(value), max), mantissa_bits, bias);
    return copysignf(minifloat::decode(code, mantissa_bits, bias), value);
  }
};

/// `element` is a float type.
__host__ __device__ constexpr SmallFloat small_float(Element element) {
  switch (element) {
    case Element::kE4m3fnuz: return {3, 8, fp8_max(Fp8Type::kE4m3fnuz)};
    case Element::kE3m2: return {2, 3, 28};
    case Element::kE2m3: return {3, 1, 7.5F};
    case Element::kE2m1: return {1, 1, kE2m1Max};
    default: return {3, 7, fp8_max(Fp8Type::kE4m3fn)};
  }
}

}  // namespace builtin
