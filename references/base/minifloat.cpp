#include "references/base/minifloat.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace qc {
namespace {

using Specials = Minifloat::Specials;

std::uint32_t sign_bit(const Minifloat& format) {
  return 1U << (format.exponent_bits + format.mantissa_bits);
}

std::uint32_t largest_finite_code(const Minifloat& format) {
  const std::uint32_t all_ones = sign_bit(format) - 1;
  switch (format.specials) {
    case Specials::kIeee: return all_ones - (1U << format.mantissa_bits);
    case Specials::kNanIsAllOnes: return all_ones - 1;
    default: return all_ones;
  }
}

/// Ties go to even. For a value from 0 to 2^52 this is std::llrint, without the call.
long long nearest_integer(double value) {
  return static_cast<long long>(value + 0x1p52 - 0x1p52);
}

}  // namespace

int exponent_of(double value) {
  return static_cast<int>((std::bit_cast<std::uint64_t>(value) >> 52) & 0x7FF) - 1023;
}

double Minifloat::max() const {
  return decode(largest_finite_code(*this));
}

double Minifloat::decode(std::uint32_t code) const {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  if (specials == Specials::kNanIsMinusZero && code == sign_bit(*this)) return kNan;

  // No branch depends on the sign, which is as good as random.
  const double sign = 1 - 2 * static_cast<int>((code & sign_bit(*this)) != 0);
  const std::uint32_t magnitude = code & (sign_bit(*this) - 1);
  const std::uint32_t mantissa = magnitude & ((1U << mantissa_bits) - 1);
  if (magnitude > largest_finite_code(*this)) {
    return mantissa == 0 ? sign * std::numeric_limits<double>::infinity() : kNan;
  }
  const int field = static_cast<int>(magnitude >> mantissa_bits);
  const std::uint32_t significand = mantissa | std::uint32_t{field != 0} << mantissa_bits;
  return sign * significand * power_of_two(std::max(field, 1) - bias - mantissa_bits);
}

std::uint32_t Minifloat::encode(double value) const {
  if (std::isnan(value)) {
    return specials == Specials::kNanIsMinusZero ? sign_bit(*this) : sign_bit(*this) - 1;
  }
  const double absolute = std::min(std::abs(value), 0x1p200);
  const int exponent = std::max(exponent_of(absolute), min_exponent());
  // The significand's leading one, and any carry out of it, add into the exponent field.
  const auto significand = nearest_integer(absolute * power_of_two(mantissa_bits - exponent));
  const auto code =
      (static_cast<long long>(exponent - min_exponent()) << mantissa_bits) + significand;
  const long long limit = largest_finite_code(*this) + (specials == Specials::kIeee ? 1LL : 0LL);
  const auto magnitude = static_cast<std::uint32_t>(std::min(code, limit));

  if (magnitude == 0 && specials == Specials::kNanIsMinusZero) return 0;
  return magnitude | std::uint32_t{std::signbit(value)} * sign_bit(*this);
}

}  // namespace qc
