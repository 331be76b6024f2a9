// Floating-point arithmetic in each lane. Most float16 rows are derived from the float32 ones.

#include <numbers>

#include "interpreter/instructions/operation.hpp"

namespace interpreter {
namespace {

/// IEEE's minimum and maximum, in which a NaN wins.
template <class T>
T minimum(T a, T b) {
  return std::isunordered(a, b) ? std::numeric_limits<T>::quiet_NaN() : min_number(a, b);
}

template <class T>
T maximum(T a, T b) {
  return std::isunordered(a, b) ? std::numeric_limits<T>::quiet_NaN() : max_number(a, b);
}

/// `most` is the largest number below 1.
template <class T>
T fraction(T x, T most) {
  return std::min(x - std::floor(x), most);
}

template <class T>
i32 exponent_of(T x) {
  int exponent = 0;
  if (std::isfinite(x)) std::frexp(x, &exponent);
  return exponent;
}

template <class T>
void add_arithmetic(Operations& table, const char* suffix) {
  table.suffix = suffix;
  table.add("add_*", [](T a, T b) { return a + b; });
  table.add("mul_*", [](T a, T b) { return a * b; });
  table.add("fma_* fmac_* fmamk_* fmaak_*", [](T a, T b, T c) { return std::fma(a, b, c); });
  table.add("min_* min_num_*", [](T a, T b) { return min_number(a, b); });
  table.add("max_* max_num_*", [](T a, T b) { return max_number(a, b); });
  table.add("minimum_*", [](T a, T b) { return minimum(a, b); });
  table.add("maximum_*", [](T a, T b) { return maximum(a, b); });
  table.add("trunc_*", [](T x) { return std::trunc(x); });
  table.add("floor_*", [](T x) { return std::floor(x); });
  table.add("ceil_*", [](T x) { return std::ceil(x); });
  table.add("rndne_*", [](T x) { return std::nearbyint(x); });
  table.add("fract_*", [](T x) { return fraction(x, 1 - std::numeric_limits<T>::epsilon() / 2); });
  table.add("ldexp_*", [](T x, i32 exponent) { return std::ldexp(x, exponent); });
  table.add("frexp_exp_i32_*", [](T x) { return exponent_of(x); });
  table.add("frexp_mant_*", [](T x) { return std::ldexp(x, -exponent_of(x)); });

  // A division is a fixed sequence: div_scale, refinements of a reciprocal, div_fmas, and
  // div_fixup. It gives the correctly rounded quotient, so the last step here divides, and the
  // others need not scale.
  table.add("div_scale_*", [](T x, T /*divisor*/, T /*dividend*/) { return Carried<T>{x, false}; });
  table.add("div_fmas_*", [](T a, T b, T c) { return std::fma(a, b, c); });
  table.add("div_fixup_* div_fixup_legacy_*",
            [](T /*estimate*/, T divisor, T dividend) { return dividend / divisor; });
}

void add_three_way_choices(Operations& table) {
  using T = float;
  table.suffix = "f32";
  table.add("min3_* min3_num_*", [](T a, T b, T c) { return min_number(min_number(a, b), c); });
  table.add("max3_* max3_num_*", [](T a, T b, T c) { return max_number(max_number(a, b), c); });
  table.add("minmax_* minmax_num_*", [](T a, T b, T c) { return max_number(min_number(a, b), c); });
  table.add("maxmin_* maxmin_num_*", [](T a, T b, T c) { return min_number(max_number(a, b), c); });
  table.add("minimum3_*", [](T a, T b, T c) { return minimum(minimum(a, b), c); });
  table.add("maximum3_*", [](T a, T b, T c) { return maximum(maximum(a, b), c); });
  table.add("minimummaximum_*", [](T a, T b, T c) { return maximum(minimum(a, b), c); });
  table.add("maximumminimum_*", [](T a, T b, T c) { return minimum(maximum(a, b), c); });
  table.add("med3_* med3_num_*", [](T a, T b, T c) {
    const T low = min_number(a, b), middle = max_number(low, min_number(max_number(a, b), c));
    return std::isunordered(a, b) || std::isnan(c) ? min_number(low, c) : middle;
  });
}

/// The hardware's angles are in turns.
double radians(float turns) {
  return 2 * std::numbers::pi * (turns - std::round(turns));
}

/// In float32 these flush denormals whatever the mode. The hardware is within one unit in the last
/// place of them.
void add_transcendentals(Operations& table) {
  table.add("rcp_f32 rcp_iflag_f32", [](float x) { return flushed(1 / flushed(x)); });
  table.add("sqrt_f32", [](float x) { return std::sqrt(flushed(x)); });
  table.add("rsq_f32", [](float x) -> float { return 1 / std::sqrt(double{flushed(x)}); });
  table.add("exp_f32", [](float x) { return flushed(std::exp2(x)); });
  table.add("log_f32", [](float x) { return std::log2(flushed(x)); });
  table.add("sin_f32", [](float x) -> float { return std::sin(radians(x)); });
  table.add("cos_f32", [](float x) -> float { return std::cos(radians(x)); });
  table.add("rcp_f64", [](double x) { return 1 / x; });
  table.add("sqrt_f64", [](double x) { return std::sqrt(x); });
  table.add("rsq_f64", [](double x) { return 1 / std::sqrt(x); });
}

/// Rounds to the neighbour whose last bit is odd, after which a rounding to float16 is correct.
float sum_rounded_to_odd(float a, float b) {
  const float sum = a + b, part = sum - a, error = (a - (sum - part)) + (b - part);
  const u32 bits = as_bits(sum), towards_zero = (bits ^ as_bits(error)) >> 31;
  return std::abs(error) > 0 ? as_float((bits - towards_zero) | 1) : sum;
}

void add_float16(Operations& table) {
  table.add("fma_f16 fmac_f16 fmamk_f16 fmaak_f16 fma_legacy_f16", [](Half a, Half b, Half c) {
    return Half{sum_rounded_to_odd(a.value * b.value, c.value)};
  });
  table.add("fract_f16", [](Half x) { return Half{fraction(x.value, 1 - 0x1p-11F)}; });
  table.add("ldexp_f16", [](Half x, i16 exponent) { return Half{std::ldexp(x.value, exponent)}; });
  table.add("frexp_exp_i16_f16", [](Half x) -> i16 { return exponent_of(x.value); });
}

}  // namespace

void add_float_operations(Operations& table) {
  add_arithmetic<float>(table, "f32");
  add_arithmetic<double>(table, "f64");
  table.add("sub_f32", [](float a, float b) { return a - b; });
  table.add("subrev_f32", [](float a, float b) { return b - a; });
  // Zero times anything is zero.
  table.add("mul_legacy_f32 mul_dx9_zero_f32",
            [](float a, float b) { return a == 0 || b == 0 ? 0 : a * b; });
  table.add("fma_dx9_zero_f32 fmac_dx9_zero_f32",
            [](float a, float b, float c) { return a == 0 || b == 0 ? c : std::fma(a, b, c); });
  add_three_way_choices(table);
  add_transcendentals(table);
  add_float16(table);
}

}  // namespace interpreter
