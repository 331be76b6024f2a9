// Number formats, and arithmetic that several groups of instructions share. Most of it has no
// branches, so that loops over lanes become SIMD.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "interpreter/base.hpp"

namespace interpreter {

constexpr u32 kSignBit = 1U << 31;

constexpr float as_float(u32 bits) {
  return std::bit_cast<float>(bits);
}

constexpr u32 as_bits(float value) {
  return std::bit_cast<u32>(value);
}

/// For an exponent of a normal double.
constexpr double power_of_two(i64 exponent) {
  return std::bit_cast<double>((1023 + exponent) << 52);
}

/// The float16 in the low 16 bits.
inline float from_half(u32 half) {
  const u32 moved = (half & 0x7fff) << 13, exponent = moved >> 23;
  const u32 denormal = as_bits(as_float(moved + (113 << 23)) - 0x1p-14F);
  const u32 normal = moved + (exponent == 31 ? 224 << 23 : 112 << 23);
  return as_float((exponent == 0 ? denormal : normal) | (half << 16 & kSignBit));
}

/// Rounds to nearest even.
inline u32 to_half(float value) {
  const u32 size = as_bits(value) & ~kSignBit;
  // Adding one half leaves a float16 denormal's digits, rounded, in the last bits.
  const u32 denormal = as_bits(as_float(size) + 0.5F) - as_bits(0.5F);
  const u32 normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  const u32 finite = size < as_bits(0x1p-14F) ? denormal : std::min(normal, 0x7c00U);
  return (size > 0x7f800000 ? 0x7e00 | (size >> 13 & 0x3ff) : finite) |
         (as_bits(value) >> 16 & 0x8000);
}

/// The values of the MODE register's rounding fields.
enum class Rounding { kNearest, kUp, kDown, kTowardZero };

inline u32 to_half(float value, Rounding rounding) {
  const u32 nearest = to_half(value);
  if (rounding == Rounding::kNearest) return nearest;
  const float size = std::abs(value), rounded = std::abs(from_half(nearest));
  const bool away = rounding == (std::signbit(value) ? Rounding::kDown : Rounding::kUp);
  return away ? nearest + (rounded < size ? 1 : 0) : nearest - (rounded > size ? 1 : 0);
}

/// The bfloat16 in the low 16 bits.
inline float from_bfloat(u32 bfloat) {
  return as_float(bfloat << 16);
}

inline u32 to_bfloat(float value) {
  const u32 bits = as_bits(value);
  return std::isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/// A denormal becomes a zero of its sign.
inline float flushed(float value) {
  const u32 bits = as_bits(value);
  return as_float((bits & 0x7f800000) == 0 ? bits & kSignBit : bits);
}

/// IEEE's minimumNumber and maximumNumber: a NaN loses, and -0 is less than +0.
template <class T>
T min_number(T a, T b) {
  return std::isnan(b) || a < b || (a == b && std::copysign(T{1}, a) < 0) ? a : b;
}

template <class T>
T max_number(T a, T b) {
  return -min_number(-a, -b);
}

/// The nearest value of a narrower integer type.
template <class Narrow>
Narrow saturated(i64 value) {
  return std::clamp<i64>(value, std::numeric_limits<Narrow>::min(),
                         std::numeric_limits<Narrow>::max());
}

/// Truncates and saturates. A NaN gives 0.
template <class Integer, class Real>
Integer to_integer(Real value) {
  constexpr Integer kLeast = std::numeric_limits<Integer>::min(),
                    kMost = std::numeric_limits<Integer>::max();
  const bool inside = (value > Real(kLeast)) & (value < Real(kMost));
  const auto truncated = static_cast<Integer>(inside ? value : 0);
  return value >= Real(kMost) ? kMost : value <= Real(kLeast) ? kLeast : truncated;
}

/// The low `bits` bits, as a signed number.
constexpr i32 sign_extended(u32 value, int bits) {
  return static_cast<i32>(value << (32 - bits)) >> (32 - bits);
}

template <class T>
T reversed_bits(T value) {
  T result = 0;
  for (u32 bit = 0; bit < 8 * sizeof(T); ++bit) result = result << 1 | (value >> bit & 1);
  return result;
}

/// These three give -1 where there is no such bit.
template <class T>
i32 leading_zeros(T value) {
  return value == 0 ? -1 : std::countl_zero(value);
}

template <class T>
i32 trailing_zeros(T value) {
  return value == 0 ? -1 : std::countr_zero(value);
}

template <class T>
i32 leading_sign_bits(T value) {
  return leading_zeros<std::make_unsigned_t<T>>(value < 0 ? ~value : value);
}

}  // namespace interpreter
