// Instructions that do one operation on each of two halves, and the multiply-adds of mixed
// precision.

#include "interpreter/instructions/decode.hpp"
#include "interpreter/instructions/operation.hpp"

namespace interpreter {
namespace {

/// One operation, of up to three sources.
struct Part {
  const Operation* operation;
  std::array<Source, 3> sources;
  Destination destination;

  void compute(Wave& wave, Row* result) const {
    if ((wave.mode & mode::kRounding) != 0)
      unsupported("packed arithmetic that does not round to nearest");
    Row buffers[3][2];
    const Row* inputs[3];
    for (int i = 0; i < operation->source_count; ++i) inputs[i] = sources[i].read(wave, buffers[i]);
    operation->apply(result, inputs, wave.lanes);
  }
};

/// The low or the high half of a source that has two of `type`.
Source half_of(Operand operand, Type type, bool high, bool negate) {
  operand.negate ^= negate;
  if (type.bits == 16) {
    operand.high = high;
    return {operand, type};
  }
  if (high && (operand.kind == Operand::kVector || operand.kind == Operand::kScalar)) {
    ++operand.index;
  } else if (high) {
    operand.kind = Operand::kInteger;
    operand.integer >>= 32;
  }
  operand.count = 1;
  return {operand, type};
}

Action both(const Part& low, const Part& high) {
  return [low, high](Wave& wave) {
    Row results[2];
    low.compute(wave, &results[0]);
    high.compute(wave, &results[1]);
    low.destination.write(wave, &results[0], wave.exec());
    high.destination.write(wave, &results[1], wave.exec());
  };
}

/// Takes its low half from the first source, and its high half from the second.
Action decode_packed_move(Instruction& instruction) {
  const u32 selection = instruction.take_list("op_sel");
  instruction.take("op_sel_hi");
  const auto part = [&](int half) {
    return Part{find_operation("mov_b32"),
                {half_of(instruction.operand(1 + half), {}, has_lane(selection, half), false)},
                {.index = instruction.vector(0) + half}};
  };
  return both(part(0), part(1));
}

Action decode_pair(Instruction& instruction, const std::string& name) {
  const Operation* operation = find_operation(name);
  if (operation == nullptr) return {};
  const Operation* saturating = find_operation(name + "_clamp");
  if (saturating != nullptr && instruction.take("clamp")) operation = saturating;
  const bool clamp = operation->result.kind == Type::kFloat && instruction.take("clamp");
  u32 selections[] = {instruction.take_list("op_sel"), instruction.take_list("op_sel_hi", 7)};
  const u32 negations[] = {instruction.take_list("neg_lo"), instruction.take_list("neg_hi")};
  if (name == "fmac_f16") {
    instruction.operands.push_back(instruction.operand(0));
    // It has no op_sel, so RDNA gives an inline constant to both halves.
    if (instruction.operand(1).kind == Operand::kReal &&
        !instruction.target.architecture->is_cdna())
      selections[1] &= ~1U;
  }
  const auto part = [&](int half) {
    Part result{operation, {}, {operation->result, instruction.vector(0)}};
    for (int i = 0; i < operation->source_count; ++i) {
      result.sources[i] = half_of(instruction.operand(1 + i), operation->sources[i],
                                  has_lane(selections[half], i), has_lane(negations[half], i));
    }
    result.destination.clamp = clamp;
    if (operation->result.bits == 16) {
      result.destination.field = {static_cast<u8>(16 * half), 16};
      result.destination.preserve = true;
    } else {
      result.destination.index += half;
    }
    return result;
  };
  return both(part(0), part(1));
}

/// op_sel_hi says which sources are float16, and op_sel which half those are.
Action decode_mixed(Instruction& instruction) {
  const u32 halves = instruction.take_list("op_sel_hi"), high = instruction.take_list("op_sel");
  Part part{find_operation("fma_f32"), {}, {type_of<float>(), instruction.vector(0)}};
  for (int i = 0; i < 3; ++i) {
    const Operand& operand = instruction.operand(1 + i);
    part.sources[i] = has_lane(halves, i)
                          ? half_of(operand, type_of<Half>(), has_lane(high, i), false)
                          : Source(operand, type_of<float>());
  }
  part.destination.clamp = instruction.take("clamp");
  if (instruction.mnemonic.ends_with("f16")) {
    part.destination.type = type_of<Half>();
    part.destination.field = {static_cast<u8>(contains(instruction.mnemonic, "hi") ? 16 : 0), 16};
    part.destination.preserve = true;
  }
  return [part](Wave& wave) {
    Row result;
    part.compute(wave, &result);
    part.destination.write(wave, &result, wave.exec());
  };
}

}  // namespace

Action decode_packed(Instruction& instruction) {
  std::string name = instruction.mnemonic;
  if (name.starts_with("v_fma_mix")) return decode_mixed(instruction);
  if (name == "v_pk_mov_b32") return decode_packed_move(instruction);
  return replace(name, "v_pk_") ? decode_pair(instruction, name) : Action();
}

}  // namespace interpreter
