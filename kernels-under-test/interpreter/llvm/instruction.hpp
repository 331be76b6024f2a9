// An instruction, parsed from the text that LLVM prints for it.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "interpreter/object/architecture.hpp"

namespace interpreter {

/// Scalar registers, by their numbers in the encoding. The last two are the interpreter's own: one
/// that is always zero, and the first of some that nothing reads.
constexpr int kVcc = 106, kFirstTrapTemporary = 108, kM0 = 124, kExec = 126;
constexpr int kZeroRegister = 128, kNullRegister = 130, kScalarRegisters = kNullRegister + 16;

/// Where flat addresses reach LDS and scratch memory. No host address lies there.
constexpr u64 kSharedAperture = u64{1} << 60, kPrivateAperture = u64{2} << 60;

/// What a kernel's instructions are decoded for.
struct Target {
  const Architecture* architecture;
  int lanes;
  /// How many a wave has. On CDNA that includes the accumulators, which follow the others.
  int vector_registers, first_accumulator;
  /// The address of the loaded code object.
  u64 image;
};

struct Operand {
  /// kOther is `off`, or something like `hwreg(...)` that is easier to read from the encoding.
  enum Kind { kVector, kScalar, kInteger, kReal, kOther };

  Kind kind = kOther;
  /// The first register, and how many.
  int index = kNullRegister, count = 1;
  i64 integer = 0;
  double real = 0;
  /// `high` is the `.h` of a 16-bit register.
  bool high = false, negate = false, absolute = false, sign_extend = false;

  static Operand scalar(int index, int count = 1) { return {kScalar, index, count}; }
  static Operand constant(i64 value) { return {.kind = kInteger, .integer = value}; }
};

/// A decoder takes the modifiers that it knows. Any that is left makes the instruction unsupported.
class Instruction {
 public:
  Instruction(std::string_view text, const Target& kernel);

  /// Without the suffixes _e32, _e64, _dpp and _sdwa.
  std::string mnemonic;
  std::vector<Operand> operands;
  Target target;
  /// The first 32 bits of the encoding, and the offset of the next instruction in the image.
  u32 word = 0;
  u64 next = 0;

  /// These throw if there is no such operand.
  const Operand& operand(std::size_t position) const;
  int vector(std::size_t position) const;
  int scalar(std::size_t position) const;

  bool has(const std::string& modifier) const { return modifiers_.contains(modifier); }
  bool take(const std::string& modifier) { return modifiers_.erase(modifier) != 0; }
  std::string take_text(const std::string& modifier);
  int take_number(const std::string& modifier, int otherwise = 0);
  /// A list such as [1,0,1], with its first entry in the lowest `bits` bits.
  u32 take_list(const std::string& modifier, u32 otherwise = 0, int bits = 1);
  void expect_no_other_modifier() const;

 private:
  void add(std::string_view token);

  std::map<std::string, std::string> modifiers_;
};

/// Of a line of disassembly, as Instruction has it.
std::string mnemonic_of(std::string_view text);

}  // namespace interpreter
