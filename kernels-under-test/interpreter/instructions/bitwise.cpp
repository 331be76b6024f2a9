// Moves, selections, logic, shifts and bit fields in each lane.

#include "interpreter/instructions/operation.hpp"

namespace interpreter {
namespace {

/// Bit 4a + 2b + c of `truth` is the result for those three bits.
u32 by_truth_table(u32 a, u32 b, u32 c, u32 truth) {
  const auto select = [](u32 mask, u32 set, u32 clear) { return (mask & set) | (~mask & clear); };
  const auto by_c = [=](int row) {
    return select(c, -(truth >> (row + 1) & 1), -(truth >> row & 1));
  };
  return select(a, select(b, by_c(6), by_c(4)), select(b, by_c(2), by_c(0)));
}

template <class T>
void add_logic(Operations& table, const char* suffix) {
  table.suffix = suffix;
  table.add("mov_* accvgpr_read_* accvgpr_write_* accvgpr_mov_*", [](T a) { return a; });
  table.add("cndmask_*", [](T a, T b, bool second) { return second ? b : a; });
  table.add("not_*", [](T a) -> T { return ~a; });
  table.add("and_*", [](T a, T b) -> T { return a & b; });
  table.add("or_*", [](T a, T b) -> T { return a | b; });
  table.add("xor_*", [](T a, T b) -> T { return a ^ b; });
  table.add("bitop3_*",
            [](T a, T b, T c, u32 truth) -> T { return by_truth_table(a, b, c, truth); });
}

template <class T>
void add_shifts(Operations& table, const char* suffix) {
  using Signed = std::make_signed_t<T>;
  using Count = std::conditional_t<sizeof(T) == 2, u16, u32>;
  constexpr u32 kLast = 8 * sizeof(T) - 1;
  table.suffix = suffix;
  table.add("lshlrev_b*", [](Count count, T value) -> T { return value << (count & kLast); });
  table.add("lshrrev_b*", [](Count count, T value) -> T { return value >> (count & kLast); });
  table.add("ashrrev_i*",
            [](Count count, Signed value) -> Signed { return value >> (count & kLast); });
}

/// Selectors 0 to 7 take a byte of the two words, 8 to 11 spread the sign of a half, 12 gives zeros
/// and the rest give ones.
u32 permuted_byte(u32 high, u32 low, u32 selector) {
  const u32 byte = (selector < 4 ? low : high) >> 8 * (selector & 3) & 0xff;
  const u32 sign = -((selector < 10 ? low : high) >> (16 * (selector & 1) + 15) & 1) & 0xff;
  return selector < 8 ? byte : selector < 12 ? sign : selector == 12 ? 0 : 0xff;
}

u32 low_bits(u32 count) {
  return (1U << (count & 31)) - 1;
}

u32 funnel(u32 high, u32 low, u32 count) {
  return low >> count | high << 1 << (31 - count);
}

void add_fields(Operations& table) {
  table.add("bfe_u32", [](u32 value, u32 first, u32 count) {
    return value >> (first & 31) & low_bits(count);
  });
  table.add("bfe_i32", [](i32 value, u32 first, u32 count) {
    const u32 field = value >> (first & 31) & low_bits(count), sign = (low_bits(count) + 1) >> 1;
    return (field ^ sign) - sign;
  });
  table.add("bfm_b32", [](u32 count, u32 first) { return low_bits(count) << (first & 31); });
  table.add("bfi_b32", [](u32 mask, u32 a, u32 b) { return (mask & a) | (~mask & b); });
  table.add("alignbit_b32", [](u32 high, u32 low, u32 n) { return funnel(high, low, n & 31); });
  table.add("alignbyte_b32",
            [](u32 high, u32 low, u32 n) { return funnel(high, low, 8 * (n & 3)); });
  table.add("perm_b32", [](u32 high, u32 low, u32 selectors) {
    const auto byte = [=](int bit) {
      return permuted_byte(high, low, selectors >> bit & 0xff) << bit;
    };
    return byte(0) | byte(8) | byte(16) | byte(24);
  });
  table.add("pack_b32_f16",
            [](HalfBits low, HalfBits high) { return (low.bits & 0xffff) | high.bits << 16; });
  table.add("bfrev_b32", [](u32 a) { return reversed_bits(a); });
  table.add("bcnt_u32_b32", [](u32 a, u32 b) { return std::popcount(a) + b; });
  table.add("ffbh_u32 clz_i32_u32", [](u32 a) { return leading_zeros(a); });
  table.add("ffbl_b32 ctz_i32_b32", [](u32 a) { return trailing_zeros(a); });
  table.add("ffbh_i32 cls_i32", [](i32 a) { return leading_sign_bits(a); });
}

}  // namespace

void add_bit_operations(Operations& table) {
  add_logic<u16>(table, "b16");
  add_logic<u32>(table, "b32");
  table.add("mov_b64", [](u64 a) { return a; });
  table.add("xnor_b32", [](u32 a, u32 b) { return ~(a ^ b); });
  table.add("or3_b32", [](u32 a, u32 b, u32 c) { return a | b | c; });
  table.add("xor3_b32", [](u32 a, u32 b, u32 c) { return a ^ b ^ c; });
  table.add("and_or_b32", [](u32 a, u32 b, u32 c) { return (a & b) | c; });
  table.add("lshl_or_b32", [](u32 a, u32 b, u32 c) { return a << (b & 31) | c; });
  table.add("prng_b32", [](u32 a) { return a << 1 ^ (a >> 31) * 197; });
  add_shifts<u16>(table, "16");
  add_shifts<u32>(table, "32");
  add_shifts<u64>(table, "64");
  add_fields(table);
}

}  // namespace interpreter
