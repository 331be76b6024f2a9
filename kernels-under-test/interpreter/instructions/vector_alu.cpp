// Decodes the instructions of the table of operations: their operands, SDWA, op_sel, clamp and
// omod.

#include <cfenv>
#include <optional>

#include "interpreter/instructions/decode.hpp"
#include "interpreter/instructions/dpp.hpp"
#include "interpreter/instructions/operation.hpp"

namespace interpreter {

void Operations::insert(std::string_view names, const Operation& operation) {
  for (const std::string& name : spellings(names, suffix)) rows.emplace(name, operation);
}

void Operations::derive_float16() {
  const auto narrow = [](Type& type) {
    if (type == type_of<float>()) type = type_of<Half>();
  };
  for (auto [key, operation] : std::vector(rows.begin(), rows.end())) {
    std::string name = key;
    if (!replace(name, "_f32", "_f16")) continue;
    narrow(operation.result);
    for (Type& source : operation.sources) narrow(source);
    rows.emplace(name, operation);
  }
}

const Operation* find_operation(const std::string& name) {
  static const Operations& table = *[] {
    auto* operations = new Operations;
    add_float_operations(*operations);
    add_comparisons(*operations);
    operations->derive_float16();
    add_integer_operations(*operations);
    add_bit_operations(*operations);
    add_conversions(*operations);
    add_dot_products(*operations);
    return operations;
  }();
  const auto found = table.rows.find(name);
  return found != table.rows.end() ? &found->second : nullptr;
}

namespace {

constexpr u32 kModesThatMatter = mode::kRounding | mode::kUsual | mode::kIndexesRegisters;

struct VectorInstruction {
  const Operation* operation = nullptr;
  std::array<Source, kMostSources> sources;
  Destination destination;
  int carry = kNullRegister;
  std::optional<Dpp> dpp;

  void operator()(Wave& wave) const {
    Row buffers[kMostSources + 1][2], result[kResultRows];
    const Row* inputs[kMostSources];
    // After s_set_gpr_idx_on, M0 has an offset, and a bit for each operand that it applies to.
    const u32 m0 = (wave.mode & mode::kIndexesRegisters) != 0 ? wave.s[kM0] : 0;
    const auto offset = [m0](int operand) { return bits_of(m0, 12 + operand, 1) * (m0 & 0xff); };
    for (int i = 0; i < operation->source_count; ++i)
      inputs[i] = sources[i].read(wave, buffers[i], offset(i));
    u64 lanes = wave.exec();
    if (dpp) {
      lanes =
          dpp->move(wave, inputs[0], operation->sources[0].bits / 64 + 1, buffers[kMostSources]);
      inputs[0] = buffers[kMostSources];
    }
    if ((wave.mode & mode::kRounding) == 0) {
      operation->apply(result, inputs, wave.lanes);
    } else {
      apply_with_rounding(wave, result, inputs);
    }
    destination.write(wave, result, lanes, offset(3));
    if (operation->carries) wave.set_mask(carry, pack_mask(result[kCarryRow], wave.lanes) & lanes);
  }

  void apply_with_rounding(const Wave& wave, Row* result, const Row* const* inputs) const {
    constexpr int kDirections[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    if (operation->result.kind == Type::kFloat)
      std::fesetround(kDirections[bits_of(wave.mode, operation->result.bits == 32 ? 0 : 2, 2)]);
    operation->apply(result, inputs, wave.lanes);
    std::fesetround(FE_TONEAREST);
  }

  bool is_plain() const {
    return !dpp && !operation->carries && destination.is_plain() &&
           std::ranges::all_of(sources, &Source::is_plain);
  }
};

/// Most instructions have no modifiers, and then need no more than this.
template <int kSources>
Action shortcut(const VectorInstruction& general) {
  return [general, apply = general.operation->apply](Wave& wave) {
    if ((wave.mode & kModesThatMatter) != mode::kUsual) return general(wave);
    Row buffers[kSources], result[2];
    const Row* inputs[kSources];
    for (int i = 0; i < kSources; ++i) inputs[i] = general.sources[i].read_plain(wave, &buffers[i]);
    Row* destination = &wave.v[general.destination.index];
    const u64 lanes = wave.exec();
    if (lanes == wave.all_lanes()) return apply(destination, inputs, wave.lanes);
    apply(result, inputs, wave.lanes);
    blend(destination[0], result[0], wave.lanes, lanes);
    if (general.destination.type.bits == 64) blend(destination[1], result[1], wave.lanes, lanes);
  };
}

/// An action for the scalar unit's floats, and the transcendentals that write a scalar register.
Action with_scalar_result(const VectorInstruction& general) {
  return [general](Wave& wave) {
    Row buffers[kMostSources][2], result[kResultRows];
    const Row* inputs[kMostSources];
    for (int i = 0; i < general.operation->source_count; ++i)
      inputs[i] = general.sources[i].read(wave, buffers[i]);
    general.operation->apply(result, inputs, 32);
    Destination first_lane = general.destination;
    if (first_lane.type.kind == Type::kMask) {
      wave.scc = result[0][0] != 0;
      return;
    }
    // v0 lends a lane, so that the result is rounded and modified as a vector's is.
    const u32 saved = wave.v[0][0];
    first_lane.index = 0;
    first_lane.preserve = false;
    first_lane.write(wave, result, 1);
    wave.s[general.destination.index] = std::exchange(wave.v[0][0], saved);
  };
}

/// SDWA's BYTE_n, WORD_n or DWORD.
Field take_field(Instruction& instruction, const std::string& modifier) {
  const std::string text = instruction.take_text(modifier);
  if (text.empty() || text == "DWORD") return {};
  const u8 bits = text.starts_with("BYTE") ? 8 : 16;
  return {static_cast<u8>(bits * (text.back() - '0')), bits};
}

/// Lists the operands as the operation has them: the result, any carry, and all the sources.
void add_implicit_operands(Instruction& instruction, const std::string& name,
                           const Operation& operation) {
  std::vector<Operand>& operands = instruction.operands;
  const int lanes = instruction.target.lanes;
  const auto missing = [&] {
    return std::ssize(operands) < 1 + operation.carries + operation.source_count;
  };
  if (operation.result.kind == Type::kMask && missing())
    operands.insert(operands.begin(), Operand::scalar(kExec));
  if (name.starts_with("bitop3"))
    operands.push_back(Operand::constant(instruction.take_number("bitop3")));
  if (contains(name, "_iu")) operands.push_back(Operand::constant(instruction.take_list("neg_lo")));
  // What is still missing is the mask of a selection, or else the sum that is added to.
  if (missing()) {
    const bool mask = operation.sources[operation.source_count - 1].kind == Type::kMask;
    operands.push_back(mask ? Operand::scalar(kVcc, lanes / 32) : Operand(instruction.operand(0)));
  }
  if (std::ssize(operands) != 1 + operation.carries + operation.source_count)
    unsupported("these operands of " + instruction.mnemonic);
}

void decode_sources(Instruction& instruction, u32 selection, VectorInstruction& decoded) {
  const Operation& operation = *decoded.operation;
  const bool pairs =
      operation.sources[0].bits == 32 && operation.sources[0].kind >= Type::kHalfBits;
  const u32 high_selection = pairs ? instruction.take_list("op_sel_hi", 7) : 0,
            negate_low = pairs ? instruction.take_list("neg_lo") : 0,
            negate_high = pairs ? instruction.take_list("neg_hi") : 0;
  for (int i = 0; i < operation.source_count; ++i) {
    Operand operand = instruction.operand(1 + operation.carries + i);
    const Type type = operation.sources[i];
    const bool selected = i < 3 && has_lane(selection, i) && type.kind != Type::kMask;
    if (pairs && i < 2) {
      decoded.sources[i] = Source(operand, type);
      decoded.sources[i].arrange_pair(selected, has_lane(high_selection, i),
                                      bits_of(negate_low, i, 1) << 15 | bits_of(negate_high, i, 1)
                                                                            << 31);
      continue;
    }
    operand.high |= selected;
    operand.negate |= has_lane(negate_low, i);
    operand.absolute |= has_lane(negate_high, i);
    decoded.sources[i] =
        Source(operand, type, take_field(instruction, "src" + std::to_string(i) + "_sel"));
  }
}

Destination decode_destination(Instruction& instruction, const Operation& operation, bool high) {
  Destination destination{.type = operation.result, .index = instruction.operand(0).index};
  if (operation.result.bits == 16) {
    high |= instruction.operand(0).high;
    destination.field = {static_cast<u8>(high ? 16 : 0), 16};
    // On CDNA, the instructions that are older than op_sel clear the other half.
    const std::string& name = instruction.mnemonic;
    const bool newer = (operation.source_count >= 3 && !contains(name, "legacy")) ||
                       name == "v_add_i16" || name == "v_sub_i16";
    destination.preserve = high || newer || !instruction.target.architecture->is_cdna();
  }
  if (instruction.has("dst_sel")) destination.field = take_field(instruction, "dst_sel");
  if (const std::string unused = instruction.take_text("dst_unused"); !unused.empty()) {
    destination.preserve = unused == "UNUSED_PRESERVE";
    destination.field.sign_extend = unused == "UNUSED_SEXT";
  }
  if (operation.result.kind == Type::kFloat) {
    destination.clamp = instruction.take("clamp");
    destination.factor = static_cast<float>(instruction.take_number("mul", 1)) /
                         static_cast<float>(instruction.take_number("div", 1));
  }
  return destination;
}

}  // namespace

Action decode_vector_alu(Instruction& instruction) {
  std::string name = instruction.mnemonic;
  const bool scalar = name.starts_with("s_") || name.starts_with("v_s_");
  if (!scalar && !name.starts_with("v_")) return {};
  name.erase(0, name.starts_with("v_s_") ? 4 : 2);
  const bool sets_exec = replace(name, "cmpx_", "cmp_");
  VectorInstruction decoded{.operation = find_operation(name)};
  if (decoded.operation == nullptr || (scalar && !contains(name, "_f"))) return {};
  if (const Operation* saturating = find_operation(name + "_clamp");
      saturating != nullptr && instruction.take("clamp"))
    decoded.operation = saturating;
  const Operation& operation = *decoded.operation;

  // The last entry of op_sel is the result's. A result of 32 bits has none.
  const u32 selection = instruction.take_list("op_sel");
  const int selected_sources = name == "cndmask_b16" ? 2 : std::min(operation.source_count, 3);
  add_implicit_operands(instruction, name, operation);
  decode_sources(instruction, bits_of(selection, 0, selected_sources), decoded);
  decoded.destination =
      decode_destination(instruction, operation, selection >> selected_sources != 0);
  if (scalar) return with_scalar_result(decoded);

  operation.result.kind == Type::kMask ? instruction.scalar(0) : instruction.vector(0);
  decoded.destination.sets_exec = sets_exec;
  if (operation.carries) decoded.carry = instruction.scalar(1);
  decoded.dpp = Dpp::take(instruction);
  if (!decoded.is_plain()) return decoded;
  constexpr Action (*kShortcuts[])(const VectorInstruction&) = {shortcut<1>, shortcut<2>,
                                                                shortcut<3>, shortcut<4>};
  return kShortcuts[operation.source_count - 1](decoded);
}

}  // namespace interpreter
