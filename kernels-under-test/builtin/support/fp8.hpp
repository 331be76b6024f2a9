// The 8-bit and 4-bit float types in bit arithmetic, the same on every back end.
#pragma once

#include <cstdint>

#include "builtin/support/numbers.hpp"

namespace builtin {

/// The two e4m3 types. A byte is worth half as much in fnuz, which is gfx942's, as in fn.
enum class Fp8Type { kE4m3fn, kE4m3fnuz };

inline constexpr float kE2m1Max = 6.0F;
inline constexpr int kE8m0Bias = 127;

namespace minifloat {

/// For an exponent within float32's normal range.
__host__ __device__ inline float power_of_two(int exponent) {
  return same_bits<float>(static_cast<std::uint32_t>(exponent + 127) << 23);
}

/// The value of a code without its sign bit.
__host__ __device__ inline float decode(std::uint32_t code, int mantissa_bits, int bias) {
  if (code >> mantissa_bits == 0) {
    return static_cast<float>(code) * power_of_two(1 - bias - mantissa_bits);
  }
  const auto rebias = static_cast<std::uint32_t>(127 - bias) << 23;
  return same_bits<float>((code << (23 - mantissa_bits)) + rebias);
}

/// The code nearest to |value|, ties to even, as if the exponent field had no upper end.
__host__ __device__ inline std::uint32_t encode(float value, int mantissa_bits, int bias) {
  const int dropped = 23 - mantissa_bits;
  const std::uint32_t bits = same_bits<std::uint32_t>(value) & 0x7FFFFFFFU;
  if (same_bits<float>(bits) < power_of_two(1 - bias)) {
    // The anchor's last place is worth one subnormal, so the addition rounds for us.
    const float anchor = power_of_two(1 - bias + dropped);
    return same_bits<std::uint32_t>(same_bits<float>(bits) + anchor) & 0xFFU;
  }
  const std::uint32_t rebiased = bits - (static_cast<std::uint32_t>(127 - bias) << 23);
  return (rebiased + (1U << (dropped - 1)) - 1 + ((rebiased >> dropped) & 1U)) >> dropped;
}

__host__ __device__ inline float quiet_nan() {
  return same_bits<float>(0x7FC00000U);
}

}  // namespace minifloat

__host__ __device__ constexpr float fp8_max(Fp8Type type) {
  return type == Fp8Type::kE4m3fn ? 448.0F : 240.0F;
}

__host__ __device__ inline float fp8_to_float(Fp8Type type, std::uint8_t byte) {
  const bool fn = type == Fp8Type::kE4m3fn;
  if (fn ? (byte & 0x7FU) == 0x7FU : byte == 0x80U) return minifloat::quiet_nan();
  const float magnitude = minifloat::decode(byte & 0x7FU, 3, fn ? 7 : 8);
  return (byte & 0x80U) != 0 ? -magnitude : magnitude;
}

/// Rounds to nearest, ties to even. Like PyTorch's cast it does not saturate: a value that rounds
/// beyond fp8_max becomes NaN, so clamp first.
__host__ __device__ inline std::uint8_t float_to_fp8(Fp8Type type, float value) {
  const std::uint32_t sign = (same_bits<std::uint32_t>(value) >> 24) & 0x80U;
  if (type == Fp8Type::kE4m3fn) return sign | smaller(minifloat::encode(value, 3, 7), 0x7FU);
  const std::uint32_t code = minifloat::encode(value, 3, 8);
  if (code > 0x7FU) return 0x80U;
  return code == 0 ? 0 : sign | code;
}

/// Reads the low four bits.
__host__ __device__ inline float e2m1_to_float(std::uint8_t nibble) {
  const float magnitude = minifloat::decode(nibble & 0x7U, 1, 1);
  return (nibble & 0x8U) != 0 ? -magnitude : magnitude;
}

/// Rounds to nearest, ties to even, and saturates: the type has no NaN.
__host__ __device__ inline std::uint8_t float_to_e2m1(float value) {
  const std::uint32_t sign = (same_bits<std::uint32_t>(value) >> 28) & 0x8U;
  return sign | smaller(minifloat::encode(value, 1, 1), 0x7U);
}

/// 2^(byte - 127), or NaN for 255.
__host__ __device__ inline float e8m0_to_float(std::uint8_t byte) {
  if (byte == 0xFFU) return minifloat::quiet_nan();
  return same_bits<float>(byte == 0 ? 0x00400000U : std::uint32_t{byte} << 23);
}

/// The largest power of two that is not above |value|, and at least 2^-127.
__host__ __device__ inline std::uint8_t float_to_e8m0(float value) {
  return (same_bits<std::uint32_t>(value) >> 23) & 0xFFU;
}

}  // namespace builtin
