#pragma once

#include <bit>
#include <cstdint>

namespace qc {

/// A binary floating-point format with a sign bit and subnormals, of at most 32 bits.
struct Minifloat {
  /// How the format spends codes on values that are not finite.
  enum class Specials {
    kIeee,            ///< The top exponent holds infinities and NaNs.
    kNanIsAllOnes,    ///< "fn": no infinities.
    kNanIsMinusZero,  ///< "fnuz": no infinities, one zero.
    kNone,
  };

  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  /// The exponent of the smallest normal number.
  int min_exponent() const { return 1 - bias; }
  double max() const;

  double decode(std::uint32_t code) const;
  /// Rounds to nearest, ties to even. A format without infinities saturates.
  std::uint32_t encode(double value) const;
  double round(double value) const { return decode(encode(value)); }
  bool operator==(const Minifloat&) const = default;
};

inline constexpr Minifloat kFloat32{8, 23, 127, Minifloat::Specials::kIeee};
inline constexpr Minifloat kFloat16{5, 10, 15, Minifloat::Specials::kIeee};
inline constexpr Minifloat kBfloat16{8, 7, 127, Minifloat::Specials::kIeee};
inline constexpr Minifloat kE5m2{5, 2, 15, Minifloat::Specials::kIeee};
inline constexpr Minifloat kE4m3fn{4, 3, 7, Minifloat::Specials::kNanIsAllOnes};
inline constexpr Minifloat kE4m3fnuz{4, 3, 8, Minifloat::Specials::kNanIsMinusZero};
inline constexpr Minifloat kE3m2fn{3, 2, 3, Minifloat::Specials::kNone};
inline constexpr Minifloat kE2m3fn{2, 3, 1, Minifloat::Specials::kNone};
inline constexpr Minifloat kE2m1fn{2, 1, 1, Minifloat::Specials::kNone};
/// The integers from -127 to 127. With one bit of exponent, a float's values are evenly spaced.
inline constexpr Minifloat kSymmetricInt8{1, 6, -5, Minifloat::Specials::kNone};

/// 2^exponent, for an exponent within float64's normal range. Far cheaper than std::ldexp.
inline double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

/// floor(log2 |value|) of a normal float64; -1023 for zero.
int exponent_of(double value);

// Minifloat::decode for the two types that are read in bulk, several times as fast.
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
