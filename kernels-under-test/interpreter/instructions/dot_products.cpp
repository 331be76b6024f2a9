// Dot products of the fields of two registers, added to a third.

#include "interpreter/instructions/operation.hpp"
#include "interpreter/instructions/small_floats.hpp"

namespace interpreter {
namespace {

/// Bit 0 of `signs` says that a's fields are signed, and bit 1 that b's are.
template <int kBits, class Sum>
Sum dot(u32 a, u32 b, u32 signs) {
  const u32 a_sign = (signs & 1) << (kBits - 1), b_sign = (signs >> 1 & 1) << (kBits - 1);
  const auto field = [](u32 word, int bit, u32 sign) -> i32 {
    return ((word >> bit & ((1U << kBits) - 1)) ^ sign) - sign;
  };
  Sum sum = 0;
#pragma GCC unroll 8
  for (int bit = 0; bit < 32; bit += kBits)
    sum += Sum(field(a, bit, a_sign)) * field(b, bit, b_sign);
  return sum;
}

template <int kBits>
void add_integer(Operations& table, const char* count) {
  const std::string bits = std::to_string(kBits), dot_n = std::string("dot") + count;
  const std::string as_signed = dot_n + "_i32_i" + bits, as_unsigned = dot_n + "_u32_u" + bits,
                    as_either = dot_n + "_i32_iu" + bits, in_place = dot_n + "c_i32_i" + bits;
  table.add(as_signed + " " + in_place,
            [](u32 a, u32 b, u32 c) { return dot<kBits, u32>(a, b, 3) + c; });
  table.add(as_unsigned, [](u32 a, u32 b, u32 c) { return dot<kBits, u32>(a, b, 0) + c; });
  table.add(as_either,
            [](u32 a, u32 b, u32 c, u32 signs) { return dot<kBits, u32>(a, b, signs) + c; });
  table.add(as_signed + "_clamp",
            [](u32 a, u32 b, i32 c) { return saturated<i32>(dot<kBits, i64>(a, b, 3) + c); });
  table.add(as_unsigned + "_clamp",
            [](u32 a, u32 b, u32 c) { return saturated<u32>(dot<kBits, i64>(a, b, 0) + c); });
  table.add(as_either + "_clamp", [](u32 a, u32 b, i32 c, u32 signs) {
    return saturated<i32>(dot<kBits, i64>(a, b, signs) + c);
  });
}

/// Rounds once.
template <class Pair>
float dot2(Pair a, Pair b, float c) {
  return double{a.low()} * b.low() + double{a.high()} * b.high() + c;
}

template <bool kFirstIsBf8, bool kSecondIsBf8>
void add_float8(Operations& table, const char* name) {
  static const SmallFloat &first = *SmallFloat::named(kFirstIsBf8 ? "bf8" : "fp8", false),
                          &second = *SmallFloat::named(kSecondIsBf8 ? "bf8" : "fp8", false);
  table.add(name, [](u32 a, u32 b, float c) -> float {
    double sum = c;
    for (int bit = 0; bit < 32; bit += 8) sum += first.decode(a >> bit) * second.decode(b >> bit);
    return sum;
  });
}

}  // namespace

void add_dot_products(Operations& table) {
  add_integer<16>(table, "2");
  add_integer<8>(table, "4");
  add_integer<4>(table, "8");
  table.add("dot2_f32_f16 dot2c_f32_f16 dot2acc_f32_f16",
            [](HalfPair a, HalfPair b, float c) { return dot2(a, b, c); });
  table.add("dot2_f32_bf16 dot2c_f32_bf16 dot2acc_f32_bf16",
            [](BfloatPair a, BfloatPair b, float c) { return dot2(a, b, c); });
  table.add("dot2_f16_f16",
            [](HalfPair a, HalfPair b, Half c) { return Half{dot2(a, b, c.value)}; });
  table.add("dot2_bf16_bf16", [](BfloatPair a, BfloatPair b, BfloatBits c) {
    return BfloatBits{to_bfloat(dot2(a, b, from_bfloat(c.bits)))};
  });
  add_float8<false, false>(table, "dot4_f32_fp8_fp8");
  add_float8<false, true>(table, "dot4_f32_fp8_bf8");
  add_float8<true, false>(table, "dot4_f32_bf8_fp8");
  add_float8<true, true>(table, "dot4_f32_bf8_bf8");
}

}  // namespace interpreter
