// Float types as bit patterns, so that one source gives the same numbers on every back end.
#pragma once

#include <cstdint>

#include <quantcheck/plugin.h>

#include "runtime/hip.hpp"

namespace builtin {

template <class To, class From>
__host__ __device__ inline To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
__host__ __device__ constexpr T smaller(T a, T b) {
  return a < b ? a : b;
}

template <class T>
__host__ __device__ constexpr T blocks_for(T count, T block) {
  return (count + block - 1) / block;
}

__host__ __device__ inline float half_to_float(std::uint16_t half) {
  const std::uint32_t sign = (half & 0x8000U) << 16;
  const std::uint32_t shifted = (half & 0x7FFFU) << 13;
  if ((half & 0x7C00U) == 0x7C00U) return same_bits<float>(sign | 0x7F800000U | shifted);
  // The product moves the exponent from float16's bias to float32's, for subnormals too.
  return same_bits<float>(sign | shifted) * 0x1p112F;
}

__host__ __device__ inline std::uint16_t float_to_half(float value) {
  const auto bits = same_bits<std::uint32_t>(value);
  const std::uint32_t sign = (bits >> 16) & 0x8000U;
  const auto magnitude = same_bits<float>(bits & 0x7FFFFFFFU);
  if (!(magnitude < 65520.0F)) return sign | (magnitude >= 65520.0F ? 0x7C00U : 0x7E00U);
  // At 0.5, float32's last place is worth one float16 subnormal, so the addition rounds for us.
  if (magnitude < 0x1p-14F) return sign | (same_bits<std::uint32_t>(magnitude + 0.5F) & 0x7FFU);
  const std::uint32_t rebiased = (bits & 0x7FFFFFFFU) - (112U << 23);
  return sign | ((rebiased + 0xFFFU + ((rebiased >> 13) & 1U)) >> 13);
}

__host__ __device__ inline std::uint16_t float_to_bfloat(float value) {
  const auto bits = same_bits<std::uint32_t>(value);
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) return 0x7FC0U;
  return (bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16;
}

/// `dtype` is float16 or bfloat16.
__host__ __device__ inline float widen(qc_dtype dtype, std::uint16_t bits) {
  return dtype == QC_FLOAT16 ? half_to_float(bits) : same_bits<float>(std::uint32_t{bits} << 16);
}

__host__ __device__ inline std::uint16_t narrow(qc_dtype dtype, float value) {
  return dtype == QC_FLOAT16 ? float_to_half(value) : float_to_bfloat(value);
}

__host__ __device__ inline float rounded(qc_dtype dtype, float value) {
  return dtype == QC_FLOAT32 ? value : widen(dtype, narrow(dtype, value));
}

}  // namespace builtin
