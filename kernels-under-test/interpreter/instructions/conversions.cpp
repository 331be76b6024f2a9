// Conversions between integers and floats of 16 bits and more. small_floats.cpp has the others.

#include "interpreter/instructions/operation.hpp"

namespace interpreter {
namespace {

u32 pack(u32 low, u32 high) {
  return (low & 0xffff) | high << 16;
}

/// Maps -1 to 1, or 0 to 1, onto the whole of an integer type.
template <class Integer>
Integer normalized(float x) {
  return to_integer<Integer>(
      std::nearbyint(double{std::max(x, -1.F)} * std::numeric_limits<Integer>::max()));
}

void add_between_floats(Operations& table) {
  table.add("cvt_f16_f32", [](float x) { return Half{x}; });
  table.add("cvt_f32_f16", [](Half x) { return x.value; });
  table.add("cvt_hi_f32_f16", [](HalfPair x) { return x.high(); });
  table.add("cvt_f32_bf16", [](BfloatBits x) { return from_bfloat(x.bits); });
  table.add("cvt_f32_f64", [](double x) -> float { return x; });
  table.add("cvt_f64_f32", [](float x) -> double { return x; });
  table.add("cvt_pk_f16_f32", [](float a, float b) { return pack(to_half(a), to_half(b)); });
  table.add("cvt_pk_bf16_f32", [](float a, float b) { return pack(to_bfloat(a), to_bfloat(b)); });
  table.add("cvt_pkrtz_f16_f32 cvt_pk_rtz_f16_f32", [](float a, float b) {
    return pack(to_half(a, Rounding::kTowardZero), to_half(b, Rounding::kTowardZero));
  });
}

void add_to_floats(Operations& table) {
  table.add("cvt_f16_i16", [](i16 x) { return Half{static_cast<float>(x)}; });
  table.add("cvt_f16_u16", [](u16 x) { return Half{static_cast<float>(x)}; });
  table.add("cvt_f32_i32", [](i32 x) -> float { return x; });
  table.add("cvt_f32_u32", [](u32 x) -> float { return x; });
  table.add("cvt_f64_i32", [](i32 x) -> double { return x; });
  table.add("cvt_f64_u32", [](u32 x) -> double { return x; });
  table.add("cvt_f32_ubyte0", [](i32 x) -> float { return x & 0xff; });
  table.add("cvt_f32_ubyte1", [](i32 x) -> float { return x >> 8 & 0xff; });
  table.add("cvt_f32_ubyte2", [](i32 x) -> float { return x >> 16 & 0xff; });
  table.add("cvt_f32_ubyte3", [](i32 x) -> float { return x >> 24 & 0xff; });
  table.add("cvt_off_f32_i4", [](u32 x) { return static_cast<float>(sign_extended(x, 4)) / 16; });
}

/// `clamp` changes nothing in these, which saturate anyway.
void add_to_integers(Operations& table) {
  table.add("cvt_i16_f16 cvt_i16_f16_clamp", [](Half x) { return to_integer<i16>(x.value); });
  table.add("cvt_u16_f16 cvt_u16_f16_clamp", [](Half x) { return to_integer<u16>(x.value); });
  table.add("cvt_i32_f32 cvt_i32_f32_clamp", [](float x) { return to_integer<i32>(x); });
  table.add("cvt_u32_f32 cvt_u32_f32_clamp", [](float x) { return to_integer<u32>(x); });
  table.add("cvt_i32_f64", [](double x) { return to_integer<i32>(x); });
  table.add("cvt_u32_f64", [](double x) { return to_integer<u32>(x); });
  table.add("cvt_flr_i32_f32 cvt_floor_i32_f32",
            [](float x) { return to_integer<i32>(std::floor(x)); });
  table.add("cvt_rpi_i32_f32 cvt_nearest_i32_f32",
            [](float x) { return to_integer<i32>(std::floor(x + 0.5)); });
  table.add("cvt_pk_i16_f32",
            [](float a, float b) { return pack(to_integer<i16>(a), to_integer<i16>(b)); });
  table.add("cvt_pk_u16_f32",
            [](float a, float b) { return pack(to_integer<u16>(a), to_integer<u16>(b)); });
  table.add("cvt_pk_u8_f32", [](float x, u32 byte, u32 word) {
    const u32 shift = 8 * (byte & 3);
    return (word & ~(0xffU << shift)) | u32{to_integer<u8>(std::nearbyint(x))} << shift;
  });
  table.add("cvt_norm_i16_f16", [](Half x) { return normalized<i16>(x.value); });
  table.add("cvt_norm_u16_f16", [](Half x) { return normalized<u16>(x.value); });
  table.add("cvt_pknorm_i16_f32 cvt_pk_norm_i16_f32",
            [](float a, float b) { return pack(normalized<i16>(a), normalized<i16>(b)); });
  table.add("cvt_pknorm_u16_f32 cvt_pk_norm_u16_f32",
            [](float a, float b) { return pack(normalized<u16>(a), normalized<u16>(b)); });
}

template <class Byte>
u16 saturated_bytes(i32 low, i32 high) {
  return (saturated<Byte>(low) & 0xff) | saturated<Byte>(high) << 8;
}

void add_between_integers(Operations& table) {
  table.add("cvt_u32_u16", [](u16 x) -> u32 { return x; });
  table.add("cvt_i32_i16", [](i16 x) -> i32 { return x; });
  table.add("cvt_pk_u16_u32",
            [](u32 a, u32 b) { return pack(saturated<u16>(a), saturated<u16>(b)); });
  table.add("cvt_pk_i16_i32",
            [](i32 a, i32 b) { return pack(saturated<i16>(a), saturated<i16>(b)); });
  table.add("sat_pk_u8_i16",
            [](i32 x) { return saturated_bytes<u8>(sign_extended(x, 16), x >> 16); });
  table.add("ashr_pk_u8_i32",
            [](i32 a, i32 b, u32 n) { return saturated_bytes<u8>(a >> (n & 31), b >> (n & 31)); });
  table.add("ashr_pk_i8_i32", [](i32 a, i32 b, u32 n) {
    return saturated_bytes<std::int8_t>(a >> (n & 31), b >> (n & 31));
  });
}

}  // namespace

void add_conversions(Operations& table) {
  add_between_floats(table);
  add_to_floats(table);
  add_to_integers(table);
  add_between_integers(table);
}

}  // namespace interpreter
