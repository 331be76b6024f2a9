// Reading sources and writing results, with the modifiers that an instruction can put on each.
#pragma once

#include "interpreter/instructions/numbers.hpp"
#include "interpreter/machine/wave.hpp"

namespace interpreter {

/// What an operand holds. In rows, 64 bits take two, a float16 is widened to a float, and a bit of
/// a mask is 0 or 1.
struct Type {
  /// The last two are floats that stay as they are in the register: one, or a pair.
  enum Kind : u8 { kUnsigned, kSigned, kFloat, kMask, kHalfBits, kBfloatBits };

  Kind kind = kUnsigned;
  u8 bits = 32;

  bool operator==(const Type&) const = default;
};

// The C++ types that stand for those without one of their own.
struct Half {
  float value;
};
struct HalfBits {
  u32 bits;
};
struct BfloatBits {
  u32 bits;
};
struct HalfPair {
  u32 bits;
  float low() const { return from_half(bits); }
  float high() const { return from_half(bits >> 16); }
};
struct BfloatPair {
  u32 bits;
  float low() const { return from_bfloat(bits); }
  float high() const { return from_bfloat(bits >> 16); }
};

template <class T>
constexpr Type type_of() {
  if (std::is_same_v<T, bool>) return {Type::kMask};
  if (std::is_same_v<T, Half>) return {Type::kFloat, 16};
  if (std::is_same_v<T, HalfBits>) return {Type::kHalfBits, 16};
  if (std::is_same_v<T, HalfPair>) return {Type::kHalfBits};
  if (std::is_same_v<T, BfloatBits>) return {Type::kBfloatBits, 16};
  if (std::is_same_v<T, BfloatPair>) return {Type::kBfloatBits};
  if (std::is_floating_point_v<T>) return {Type::kFloat, 8 * sizeof(T)};
  return {std::is_signed_v<T> ? Type::kSigned : Type::kUnsigned, 8 * sizeof(T)};
}

/// from_half of both halves of each lane. `low` and `high` get a float for each, and may be `from`.
void widen_halves(const Row& from, int lanes, void* low, void* high);

/// A value that is the same in every lane: scalar registers, or a constant.
class Uniform {
 public:
  Uniform() = default;
  explicit Uniform(const Operand& operand, Type type = {});

  u32 word(const Wave& wave) const { return wave.s[low_] | static_cast<u32>(constant_); }
  u64 operator()(const Wave& wave) const {
    return wave.s[low_] | u64{wave.s[high_]} << 32 | constant_;
  }

 private:
  u8 low_ = kZeroRegister, high_ = kZeroRegister;
  u64 constant_ = 0;
};

/// Some bits of a register.
struct Field {
  u8 first = 0, bits = 32;
  bool sign_extend = false;
};

class Source {
 public:
  Source() = default;
  Source(const Operand& operand, Type type, Field field = {});

  /// For a pair of 16-bit floats: the half that each comes from, and the signs to change.
  void arrange_pair(bool low_from_high, bool high_from_high, u32 signs);

  /// The value in every lane. It is in the wave's registers, or in `buffer`, which has two rows.
  /// `offset` is added to the number of a vector register.
  const Row* read(Wave& wave, Row* buffer, u32 offset = 0) const;

  /// Whether read_plain gives the same, while the MODE register is as usual.
  bool is_plain() const { return plain_; }
  const Row* read_plain(const Wave& wave, Row* buffer) const {
    if (register_ >= 0) return &wave.v[register_];
    fill(*buffer, wave.lanes, uniform_.word(wave));
    return buffer;
  }

 private:
  const Row* read_wide(Wave& wave, Row* buffer) const;

  Type type_;
  Field field_;
  /// Negative for a uniform value.
  int register_ = -1;
  Uniform uniform_;
  /// The sign bits that abs clears, and that neg then flips.
  u32 cleared_ = 0, flipped_ = 0;
  u8 low_shift_ = 0, high_shift_ = 16;
  bool plain_ = true;
};

struct Destination {
  Type type;
  /// A vector register, or the scalar one of a mask.
  int index = 0;
  Field field;
  /// Whether the bits outside the field stay. Otherwise they become zero.
  bool preserve = false;
  bool clamp = false;
  float factor = 1;
  /// A v_cmpx writes EXEC too.
  bool sets_exec = false;

  /// Whether a result can be computed straight into the register.
  bool is_plain() const {
    return type.kind != Type::kMask && type.bits >= 32 && field.bits == 32 && !clamp && factor == 1;
  }
  /// `result` is changed. `offset` is added to the number of a vector register.
  void write(Wave& wave, Row* result, u64 lanes, u32 offset = 0) const;
};

}  // namespace interpreter
