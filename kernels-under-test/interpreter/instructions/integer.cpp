// Integer arithmetic in each lane.

#include "interpreter/instructions/operation.hpp"

namespace interpreter {
namespace {

template <class T>
T median(T a, T b, T c) {
  return std::max(std::min(a, b), std::min(std::max(a, b), c));
}

/// For T of 16 or 32 bits.
template <class T>
void add_for_type(Operations& table, const char* suffix) {
  table.suffix = suffix;
  table.add("add_* add_nc_*", [](T a, T b) -> T { return u32(a) + u32(b); });
  table.add("sub_* sub_nc_*", [](T a, T b) -> T { return u32(a) - u32(b); });
  table.add("add_*_clamp add_nc_*_clamp", [](T a, T b) { return saturated<T>(i64{a} + b); });
  table.add("sub_*_clamp sub_nc_*_clamp", [](T a, T b) { return saturated<T>(i64{a} - b); });
  if constexpr (std::is_unsigned_v<T>) {
    table.add("subrev_* subrev_nc_*", [](T a, T b) -> T { return b - a; });
    table.add("subrev_*_clamp subrev_nc_*_clamp", [](T a, T b) -> T { return b > a ? b - a : 0; });
    table.add("mul_lo_*", [](T a, T b) -> T { return u32{a} * b; });
  }
  table.add("min_*", [](T a, T b) { return std::min(a, b); });
  table.add("max_*", [](T a, T b) { return std::max(a, b); });
  table.add("min3_*", [](T a, T b, T c) { return std::min(std::min(a, b), c); });
  table.add("max3_*", [](T a, T b, T c) { return std::max(std::max(a, b), c); });
  table.add("med3_*", [](T a, T b, T c) { return median(a, b, c); });
  if constexpr (sizeof(T) == 4) {
    table.add("minmax_*", [](T a, T b, T c) { return std::max(std::min(a, b), c); });
    table.add("maxmin_*", [](T a, T b, T c) { return std::min(std::max(a, b), c); });
  } else {
    table.add("mad_* mad_legacy_*", [](T a, T b, T c) -> T { return u32(a) * u32(b) + u32(c); });
    table.add("mad_*_clamp", [](T a, T b, T c) { return saturated<T>(i64{a} * b + c); });
  }
}

Carried<u32> sum(u32 a, u32 b, u32 carry) {
  const u32 partial = a + b;
  return {partial + carry, ((partial < a) | (partial + carry < partial)) != 0};
}

Carried<u32> difference(u32 a, u32 b, u32 borrow) {
  return {a - b - borrow, ((a < b) | (a - b < borrow)) != 0};
}

void add_carries(Operations& table) {
  table.add("add_co_u32", [](u32 a, u32 b) { return sum(a, b, 0); });
  table.add("sub_co_u32", [](u32 a, u32 b) { return difference(a, b, 0); });
  table.add("subrev_co_u32", [](u32 a, u32 b) { return difference(b, a, 0); });
  table.add("add_co_u32_clamp",
            [](u32 a, u32 b) { return Carried<u32>{a + b < a ? ~0U : a + b, a + b < a}; });
  table.add("sub_co_u32_clamp",
            [](u32 a, u32 b) { return Carried<u32>{a < b ? 0 : a - b, a < b}; });
  table.add("addc_co_u32 add_co_ci_u32", [](u32 a, u32 b, bool c) { return sum(a, b, c); });
  table.add("subb_co_u32 sub_co_ci_u32", [](u32 a, u32 b, bool c) { return difference(a, b, c); });
  table.add("subbrev_co_u32 subrev_co_ci_u32",
            [](u32 a, u32 b, bool c) { return difference(b, a, c); });
  table.add("mad_u64_u32 mad_co_u64_u32", [](u32 a, u32 b, u64 c) {
    const u64 total = u64{a} * b + c;
    return Carried<u64>{total, total < c};
  });
  // The carry is bit 64 of the signed sum.
  table.add("mad_i64_i32 mad_co_i64_i32", [](i32 a, i32 b, i64 c) {
    const i64 product = i64{a} * b;
    const u64 addend = c, total = addend + product;
    return Carried<u64>{total, ((product < 0) != (c < 0)) != (total < addend)};
  });
}

u32 u24(u32 value) {
  return value & 0xffffff;
}

i32 i24(u32 value) {
  return sign_extended(value, 24);
}

void add_products(Operations& table) {
  table.add("mul_hi_u32", [](u32 a, u32 b) -> u32 { return u64{a} * b >> 32; });
  table.add("mul_hi_i32", [](i32 a, i32 b) -> i32 { return i64{a} * b >> 32; });
  table.add("mul_u32_u24", [](u32 a, u32 b) { return u24(a) * u24(b); });
  table.add("mul_i32_i24", [](u32 a, u32 b) { return static_cast<u32>(i24(a)) * i24(b); });
  table.add("mul_hi_u32_u24", [](u32 a, u32 b) -> u32 { return u64{u24(a)} * u24(b) >> 32; });
  table.add("mul_hi_i32_i24", [](u32 a, u32 b) -> i32 { return i64{i24(a)} * i24(b) >> 32; });
  table.add("mad_u32_u24", [](u32 a, u32 b, u32 c) { return u24(a) * u24(b) + c; });
  table.add("mad_i32_i24",
            [](u32 a, u32 b, u32 c) { return static_cast<u32>(i24(a)) * i24(b) + c; });
  table.add("mad_u32_u16", [](u16 a, u16 b, u32 c) { return u32{a} * b + c; });
  table.add("mad_i32_i16", [](i16 a, i16 b, u32 c) { return a * b + c; });
}

/// The sum of the distances between the fields of two words.
template <int kBits>
u32 distances(u32 a, u32 b) {
  u32 total = 0;
  for (int bit = 0; bit < 32; bit += kBits) {
    const u32 x = bits_of(a, bit, kBits), y = bits_of(b, bit, kBits);
    total += std::max(x, y) - std::min(x, y);
  }
  return total;
}

void add_sums(Operations& table) {
  table.add("add3_u32", [](u32 a, u32 b, u32 c) { return a + b + c; });
  table.add("xad_u32", [](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
  table.add("lshl_add_u32", [](u32 a, u32 b, u32 c) { return (a << (b & 31)) + c; });
  table.add("add_lshl_u32", [](u32 a, u32 b, u32 c) { return (a + b) << (c & 31); });
  table.add("lshl_add_u64", [](u64 a, u32 b, u64 c) { return (a << (b & 7)) + c; });
  table.add("sad_u8", [](u32 a, u32 b, u32 c) { return distances<8>(a, b) + c; });
  table.add("sad_hi_u8", [](u32 a, u32 b, u32 c) { return (distances<8>(a, b) << 16) + c; });
  table.add("sad_u16", [](u32 a, u32 b, u32 c) { return distances<16>(a, b) + c; });
  table.add("sad_u32", [](u32 a, u32 b, u32 c) { return distances<32>(a, b) + c; });
  // The mean of each pair of bytes, rounded up where c's byte is odd.
  table.add("lerp_u8", [](u32 a, u32 b, u32 c) {
    return (a & b) + ((a ^ b) >> 1 & 0x7f7f7f7f) + ((a ^ b) & c & 0x01010101);
  });
}

}  // namespace

void add_integer_operations(Operations& table) {
  add_for_type<u16>(table, "u16");
  add_for_type<i16>(table, "i16");
  add_for_type<u32>(table, "u32");
  add_for_type<i32>(table, "i32");
  add_carries(table);
  add_products(table);
  add_sums(table);
}

}  // namespace interpreter
