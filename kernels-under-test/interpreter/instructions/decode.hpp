// Turns an instruction's text into what it does.
#pragma once

#include <string_view>
#include <vector>

#include "interpreter/machine/wave.hpp"

namespace interpreter {

struct Decoded {
  /// Empty for an instruction that does nothing here, such as a wait.
  Action action;
  bool ends_block = false;
};

/// `word` is the encoding's first, and `next` is the offset of the next instruction. Throws a Stop
/// that names what is not supported.
Decoded decode(std::string_view text, u32 word, u64 next, const Target& target);

/// The two instructions of a dual-issue one, or else the one.
std::vector<std::string_view> halves_of(std::string_view text);

/// The parts of `text` between each `separator`.
std::vector<std::string> split(std::string_view text, char separator);

/// The words of `names`, with `suffix` in place of a `*`.
std::vector<std::string> spellings(std::string_view names, std::string_view suffix);

// The groups of instructions. Each returns an empty action for a mnemonic that is not its own.
bool does_nothing(std::string_view mnemonic);
Action decode_control(Instruction& instruction);
Action decode_scalar_alu(Instruction& instruction);
Action decode_scalar_memory(Instruction& instruction);
Action decode_cross_lane(Instruction& instruction);
Action decode_matrix(Instruction& instruction);
Action decode_small_floats(Instruction& instruction);
Action decode_packed(Instruction& instruction);
Action decode_vector_alu(Instruction& instruction);
Action decode_lds(Instruction& instruction);
Action decode_vector_memory(Instruction& instruction);

}  // namespace interpreter
