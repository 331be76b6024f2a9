// Floats of 8, 6 and 4 bits.
#pragma once

#include <array>
#include <string_view>

#include "interpreter/object/architecture.hpp"

namespace interpreter {

class SmallFloat {
 public:
  /// Which codes are not numbers.
  enum class Specials { kNone, kIeee, kLastIsNan, kNegativeZeroIsNan };

  SmallFloat(int exponent_bits, int mantissa_bits, Specials specials);

  /// fp8, bf8, fp6, bf6 or fp4, as a mnemonic has it. Null for any other name.
  static const SmallFloat* named(std::string_view name, bool fnuz);

  int bits() const { return bits_; }
  int mantissa_bits() const { return mantissa_bits_; }
  float decode(u32 code) const { return values_[code & 0xff]; }
  /// Rounds to nearest even. A finite number that is too large gives the largest if `saturate`.
  u32 encode(double value, bool saturate) const;

 private:
  int bits_, mantissa_bits_, bias_;
  Specials specials_;
  u32 largest_ = 0;
  std::array<float, 256> values_{};
};

}  // namespace interpreter
