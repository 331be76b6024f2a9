// The types of codes that weights and activations are quantized to.
#pragma once

#include <cstdint>

#include "builtin/support/fp8.hpp"

namespace builtin {

/// An unsigned code counts from a zero point. An NF4 code indexes a table.
enum class CodeType { kSigned, kUnsigned, kE4m3fn, kE4m3fnuz, kE3m2, kE2m3, kE2m1, kNf4 };

struct FloatType {
  int mantissa_bits;
  int bias;
  float max;
};

__host__ __device__ constexpr FloatType float_type(CodeType type) {
  if (type == CodeType::kE3m2) return {2, 3, 28};
  if (type == CodeType::kE2m3) return {3, 1, 7.5F};
  if (type == CodeType::kE2m1) return {1, 1, kE2m1Max};
  if (type == CodeType::kE4m3fn) return {3, 7, fp8_max(Fp8Type::kE4m3fn)};
  return {3, 8, fp8_max(Fp8Type::kE4m3fnuz)};
}

/// The value of an int8 code, or of a float's, which lies in the low end of its byte.
__host__ __device__ inline float level_of(CodeType type, std::uint8_t code) {
  switch (type) {
    case CodeType::kSigned: return same_bits<std::int8_t>(code);
    case CodeType::kE4m3fn: return fp8_to_float(Fp8Type::kE4m3fn, code);
    case CodeType::kE4m3fnuz: return fp8_to_float(Fp8Type::kE4m3fnuz, code);
    case CodeType::kE2m1: return e2m1_to_float(code);
    default: {
      const FloatType six_bits = float_type(type);
      const float magnitude =
          minifloat::decode(code & 0x1FU, six_bits.mantissa_bits, six_bits.bias);
      return (code & 0x20U) != 0 ? -magnitude : magnitude;
    }
  }
}

}  // namespace builtin
