// Integer instructions of the scalar unit. Its floats use the vector unit's table.

#include <unordered_map>

#include "interpreter/instructions/decode.hpp"
#include "interpreter/instructions/operands.hpp"

namespace interpreter {
namespace {

/// An operation has up to two sources, and may read and set SCC. One of a single source is given
/// the destination's old value as its second.
struct ScalarOperation {
  Type first, second;
  /// 0 for a comparison.
  int result_bits;
  u64 (*apply)(u64 a, u64 b, bool& scc);
};

class Table {
 public:
  /// A `*` in a name stands for `suffix`. A function that returns bool only sets SCC.
  template <class Function>
  void add(std::string_view names, Function /*function*/) {
    insert(names, describe<Function>(&Function::operator()));
  }

  const char* suffix = "";
  std::unordered_map<std::string, ScalarOperation> rows;

 private:
  template <class Function, class Result, class A, class B>
  static ScalarOperation describe(Result (Function::* /*call*/)(A, B, bool&) const) {
    return {type_of<A>(), type_of<B>(), std::is_same_v<Result, bool> ? 0 : 8 * int{sizeof(Result)},
            [](u64 a, u64 b, bool& scc) -> u64 { return Function()(a, b, scc); }};
  }

  void insert(std::string_view names, const ScalarOperation& operation) {
    for (const std::string& name : spellings(names, suffix)) rows.emplace(name, operation);
  }
};

/// Sets SCC to whether the result is not zero.
template <class T>
T tested(T result, bool& scc) {
  scc = result != 0;
  return result;
}

/// Sets SCC to the carry.
u32 carried(u64 result, bool& scc) {
  scc = result >> 32 != 0;
  return result;
}

/// Sets SCC to the overflow.
i32 checked(i64 result, bool& scc) {
  scc = result != static_cast<i32>(result);
  return result;
}

/// `place` has the first bit, and from bit 16 the count.
template <class T>
T field_of(T value, u32 place) {
  constexpr u32 kBits = 8 * sizeof(T);
  const u32 count = std::min(bits_of(place, 16, 7), kBits), unused = kBits - count;
  if (count == 0) return 0;
  return static_cast<T>(static_cast<u64>(value >> place % kBits) << unused) >> unused;
}

template <class T>
void add_bitwise(Table& table, const char* suffix) {
  using Signed = std::make_signed_t<T>;
  constexpr u32 kBits = 8 * sizeof(T);
  table.suffix = suffix;
  table.add("mov_b* movk_i*", [](T a, T, bool&) { return a; });
  table.add("cselect_b* cmov_b* cmovk_i*", [](T a, T b, bool& scc) { return scc ? a : b; });
  table.add("not_b*", [](T a, T, bool& scc) { return tested(~a, scc); });
  table.add("and_b*", [](T a, T b, bool& scc) { return tested(a & b, scc); });
  table.add("or_b*", [](T a, T b, bool& scc) { return tested(a | b, scc); });
  table.add("xor_b*", [](T a, T b, bool& scc) { return tested(a ^ b, scc); });
  table.add("nand_b*", [](T a, T b, bool& scc) { return tested(~(a & b), scc); });
  table.add("nor_b*", [](T a, T b, bool& scc) { return tested(~(a | b), scc); });
  table.add("xnor_b*", [](T a, T b, bool& scc) { return tested(~(a ^ b), scc); });
  table.add("andn1_b* and_not0_b*", [](T a, T b, bool& scc) { return tested(~a & b, scc); });
  table.add("andn2_b* and_not1_b*", [](T a, T b, bool& scc) { return tested(a & ~b, scc); });
  table.add("orn1_b* or_not0_b*", [](T a, T b, bool& scc) { return tested(~a | b, scc); });
  table.add("orn2_b* or_not1_b*", [](T a, T b, bool& scc) { return tested(a | ~b, scc); });
  table.add("lshl_b*", [](T a, u32 n, bool& scc) { return tested(a << n % kBits, scc); });
  table.add("lshr_b*", [](T a, u32 n, bool& scc) { return tested(a >> n % kBits, scc); });
  table.add("ashr_i*", [](Signed a, u32 n, bool& scc) { return tested(a >> n % kBits, scc); });
  table.add("bfe_u*", [](T a, u32 at, bool& scc) { return tested(field_of(a, at), scc); });
  table.add("bfe_i*", [](Signed a, u32 at, bool& scc) { return tested(field_of(a, at), scc); });
  table.add("bfm_b*", [](u32 n, u32 at, bool&) { return ((T{1} << n % kBits) - 1) << at % kBits; });
  table.add("brev_b*", [](T a, T, bool&) { return reversed_bits(a); });
  table.add("bcnt0_i32_b*", [](T a, u32, bool& scc) { return tested(std::popcount(~a), scc); });
  table.add("bcnt1_i32_b*", [](T a, u32, bool& scc) { return tested(std::popcount(a), scc); });
  table.add("ff0_i32_b*", [](T a, u32, bool&) { return trailing_zeros(~a); });
  table.add("ff1_i32_b* ctz_i32_b*", [](T a, u32, bool&) { return trailing_zeros(a); });
  table.add("flbit_i32_b* clz_i32_u*", [](T a, u32, bool&) { return leading_zeros(a); });
  table.add(kBits == 32 ? "flbit_i32 cls_i32" : "flbit_i32_i64 cls_i32_i64",
            [](Signed a, u32, bool&) { return leading_sign_bits(a); });
  table.add("bitset0_b*", [](u32 n, T old, bool&) { return old & ~(T{1} << n % kBits); });
  table.add("bitset1_b*", [](u32 n, T old, bool&) { return old | T{1} << n % kBits; });
  table.add("bitcmp0_b*", [](T a, u32 n, bool&) { return (a >> n % kBits & 1) == 0; });
  table.add("bitcmp1_b*", [](T a, u32 n, bool&) { return (a >> n % kBits & 1) == 1; });
  // Sets every bit of each group of four that has one set.
  table.add("wqm_b*", [](T a, T, bool& scc) {
    return tested(((a | a >> 1 | a >> 2 | a >> 3) & ~T{0} / 15) * 15, scc);
  });
}

template <class T>
void add_orders(Table& table, const char* suffix) {
  table.suffix = suffix;
  table.add("cmp_eq_* cmpk_eq_*", [](T a, T b, bool&) { return a == b; });
  table.add("cmp_lg_* cmpk_lg_*", [](T a, T b, bool&) { return a != b; });
  if constexpr (sizeof(T) == 4) {
    table.add("cmp_lt_* cmpk_lt_*", [](T a, T b, bool&) { return a < b; });
    table.add("cmp_le_* cmpk_le_*", [](T a, T b, bool&) { return a <= b; });
    table.add("cmp_gt_* cmpk_gt_*", [](T a, T b, bool&) { return a > b; });
    table.add("cmp_ge_* cmpk_ge_*", [](T a, T b, bool&) { return a >= b; });
    table.add("min_*", [](T a, T b, bool& scc) { return scc = a < b, std::min(a, b); });
    table.add("max_*", [](T a, T b, bool& scc) { return scc = a >= b, std::max(a, b); });
  }
}

u32 magnitude(u32 value) {
  return value >= kSignBit ? -value : value;
}

void add_arithmetic(Table& table) {
  table.add("add_u32 add_co_u32", [](u32 a, u32 b, bool& scc) { return carried(u64{a} + b, scc); });
  table.add("sub_u32 sub_co_u32", [](u32 a, u32 b, bool& scc) { return carried(u64{a} - b, scc); });
  table.add("addc_u32 add_co_ci_u32",
            [](u32 a, u32 b, bool& scc) { return carried(u64{a} + b + scc, scc); });
  table.add("subb_u32 sub_co_ci_u32",
            [](u32 a, u32 b, bool& scc) { return carried(u64{a} - b - scc, scc); });
  table.add("add_i32 add_co_i32 addk_i32 addk_co_i32",
            [](i32 a, i32 b, bool& scc) { return checked(i64{a} + b, scc); });
  table.add("sub_i32 sub_co_i32", [](i32 a, i32 b, bool& scc) { return checked(i64{a} - b, scc); });
  table.add("lshl1_add_u32", [](u32 a, u32 b, bool& scc) { return carried(u64{a} * 2 + b, scc); });
  table.add("lshl2_add_u32", [](u32 a, u32 b, bool& scc) { return carried(u64{a} * 4 + b, scc); });
  table.add("lshl3_add_u32", [](u32 a, u32 b, bool& scc) { return carried(u64{a} * 8 + b, scc); });
  table.add("lshl4_add_u32", [](u32 a, u32 b, bool& scc) { return carried(u64{a} * 16 + b, scc); });
  table.add("add_nc_u64", [](u64 a, u64 b, bool&) { return a + b; });
  table.add("sub_nc_u64", [](u64 a, u64 b, bool&) { return a - b; });
  table.add("mul_u64", [](u64 a, u64 b, bool&) { return a * b; });
  table.add("mul_i32 mulk_i32", [](u32 a, u32 b, bool&) { return a * b; });
  table.add("mul_hi_u32", [](u32 a, u32 b, bool&) -> u32 { return u64{a} * b >> 32; });
  table.add("mul_hi_i32", [](i32 a, i32 b, bool&) -> i32 { return i64{a} * b >> 32; });
  table.add("abs_i32", [](u32 a, u32, bool& scc) { return tested(magnitude(a), scc); });
  table.add("absdiff_i32", [](u32 a, u32 b, bool& scc) { return tested(magnitude(a - b), scc); });
  table.add("sext_i32_i8", [](u32 a, u32, bool&) { return sign_extended(a, 8); });
  table.add("sext_i32_i16", [](u32 a, u32, bool&) { return sign_extended(a, 16); });
  table.add("pack_ll_b32_b16", [](u32 a, u32 b, bool&) { return (a & 0xffff) | b << 16; });
  table.add("pack_lh_b32_b16", [](u32 a, u32 b, bool&) { return (a & 0xffff) | b >> 16 << 16; });
  table.add("pack_hl_b32_b16", [](u32 a, u32 b, bool&) { return a >> 16 | b << 16; });
  table.add("pack_hh_b32_b16", [](u32 a, u32 b, bool&) { return a >> 16 | b >> 16 << 16; });
  table.add("bitreplicate_b64_b32", [](u32 a, u32, bool&) {
    u64 doubled = 0;
    for (int bit = 0; bit < 32; ++bit) doubled |= u64{bits_of(a, bit, 1)} * 3 << 2 * bit;
    return doubled;
  });
}

const ScalarOperation* find_scalar_operation(const std::string& name) {
  static const Table& table = *[] {
    auto* operations = new Table;
    add_bitwise<u32>(*operations, "32");
    add_bitwise<u64>(*operations, "64");
    add_orders<i32>(*operations, "i32");
    add_orders<u32>(*operations, "u32");
    add_orders<u64>(*operations, "u64");
    add_arithmetic(*operations);
    return operations;
  }();
  const auto found = table.rows.find(name);
  return found != table.rows.end() ? &found->second : nullptr;
}

void write(Wave& wave, int index, int bits, u64 value) {
  wave.s[index] = value;
  if (bits == 64) wave.s[index + 1] = value >> 32;
}

/// M0 is added to the number of the source's register, or of the result's.
Action decode_relative_move(const Instruction& instruction, bool moves_source) {
  const int to = instruction.scalar(0), count = instruction.operand(0).count;
  return [=, from = instruction.scalar(1), value = Uniform(instruction.operand(1))](Wave& wave) {
    const u64 index = u64{wave.s[kM0]} + (moves_source ? from : to);
    const int moved = index + count <= kVcc ? index : moves_source ? 0 : kNullRegister;
    write(wave, moves_source ? to : moved, 32 * count,
          moves_source ? wave.pair(moved) : value(wave));
  };
}

}  // namespace

Action decode_scalar_alu(Instruction& instruction) {
  if (!instruction.mnemonic.starts_with("s_")) return {};
  std::string name = instruction.mnemonic.substr(2);
  if (name.starts_with("movrels_") || name.starts_with("movreld_"))
    return decode_relative_move(instruction, name.starts_with("movrels_"));
  const bool saves_exec = replace(name, "_saveexec"), writes_exec = replace(name, "_wrexec");
  const ScalarOperation* operation = find_scalar_operation(name);
  if (operation == nullptr) return {};

  const auto apply = operation->apply;
  const int bits = operation->result_bits;
  // An immediate has 16 bits.
  if (contains(name, "k_") && !name.starts_with("pack") && !name.ends_with("u32"))
    instruction.operands.back() = Operand::constant(static_cast<i16>(instruction.word));
  const Uniform a(instruction.operand(bits == 0 ? 0 : 1), operation->first);
  const Uniform b(instruction.operand(bits == 0                          ? 1
                                      : instruction.operands.size() == 3 ? 2
                                                                         : 0),
                  operation->second);
  if (bits == 0) return [=](Wave& wave) { wave.scc = apply(a(wave), b(wave), wave.scc) != 0; };
  const int to = instruction.scalar(0);
  if (saves_exec || writes_exec) {
    return [=](Wave& wave) {
      const u64 before = wave.pair(kExec), after = apply(a(wave), before, wave.scc);
      write(wave, kExec, bits, after);
      write(wave, to, bits, saves_exec ? before : after);
    };
  }
  if (bits == 32) return [=](Wave& wave) { wave.s[to] = apply(a(wave), b(wave), wave.scc); };
  return [=](Wave& wave) { wave.set_pair(to, apply(a(wave), b(wave), wave.scc)); };
}

}  // namespace interpreter
