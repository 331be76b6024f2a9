// Comparisons, which give a bit for each lane. The forms v_cmpx_ use the same rows.

#include "interpreter/instructions/operation.hpp"

namespace interpreter {
namespace {

template <class T>
void add_orders(Operations& table, const char* suffix) {
  table.suffix = suffix;
  table.add("cmp_f_*", [](T /*a*/, T /*b*/) { return false; });
  table.add("cmp_t_* cmp_tru_*", [](T /*a*/, T /*b*/) { return true; });
  table.add("cmp_lt_*", [](T a, T b) { return a < b; });
  table.add("cmp_le_*", [](T a, T b) { return a <= b; });
  table.add("cmp_gt_*", [](T a, T b) { return a > b; });
  table.add("cmp_ge_*", [](T a, T b) { return a >= b; });
  table.add("cmp_eq_*", [](T a, T b) { return a == b; });
  table.add("cmp_ne_* cmp_neq_*", [](T a, T b) { return a != b; });
  if constexpr (std::is_floating_point_v<T>) {
    table.add("cmp_lg_*", [](T a, T b) { return std::islessgreater(a, b); });
    table.add("cmp_nlg_*", [](T a, T b) { return !std::islessgreater(a, b); });
    table.add("cmp_nlt_*", [](T a, T b) { return !(a < b); });
    table.add("cmp_nle_*", [](T a, T b) { return !(a <= b); });
    table.add("cmp_ngt_*", [](T a, T b) { return !(a > b); });
    table.add("cmp_nge_*", [](T a, T b) { return !(a >= b); });
    table.add("cmp_o_*", [](T a, T b) { return !std::isunordered(a, b); });
    table.add("cmp_u_*", [](T a, T b) { return std::isunordered(a, b); });
  }
}

/// The bits of `classes` stand for a signalling NaN, a quiet one, and then from -infinity through
/// the normals, the denormals and the two zeros to +infinity.
template <int kExponentBits, int kMantissaBits, class T>
bool is_in(T bits, u32 classes) {
  constexpr T kLeastNormal = T{1} << kMantissaBits, kSign = kLeastNormal << kExponentBits;
  constexpr T kInfinity = kSign - kLeastNormal;
  const T size = bits & (kSign - 1);
  const u32 rank = size == 0 ? 0 : size < kLeastNormal ? 1 : size < kInfinity ? 2 : 3;
  const u32 number = (bits & kSign) != 0 ? 5 - rank : 6 + rank;
  const u32 nan = size >> (kMantissaBits - 1) & 1;
  return (classes >> (size > kInfinity ? nan : number) & 1) != 0;
}

}  // namespace

void add_comparisons(Operations& table) {
  add_orders<u16>(table, "u16");
  add_orders<i16>(table, "i16");
  add_orders<u32>(table, "u32");
  add_orders<i32>(table, "i32");
  add_orders<u64>(table, "u64");
  add_orders<i64>(table, "i64");
  add_orders<float>(table, "f32");
  add_orders<double>(table, "f64");
  table.add("cmp_class_f16", [](HalfBits x, u32 classes) { return is_in<5, 10>(x.bits, classes); });
  // As bits, so that no mode flushes a denormal.
  table.add("cmp_class_f32", [](u32 x, u32 classes) { return is_in<8, 23>(x, classes); });
  table.add("cmp_class_f64",
            [](double x, u32 classes) { return is_in<11, 52>(std::bit_cast<u64>(x), classes); });
}

}  // namespace interpreter
