#include "interpreter/instructions/decode.hpp"

#include <algorithm>

namespace interpreter {
namespace {

/// The groups of instructions. The first that knows a mnemonic decodes it.
constexpr Action (*kGroups[])(Instruction&) = {
    decode_scalar_alu, decode_scalar_memory, decode_cross_lane,
    decode_matrix,     decode_small_floats,  decode_packed,
    decode_vector_alu, decode_lds,           decode_vector_memory};

Action decode_in_groups(Instruction& instruction) {
  for (const auto group : kGroups) {
    if (Action action = group(instruction)) {
      instruction.expect_no_other_modifier();
      return action;
    }
  }
  unsupported("the instruction " + instruction.mnemonic);
}

/// Both halves read their sources before either writes.
Action decode_dual(Instruction first, Instruction second) {
  const int shared = first.vector(0);
  const bool second_reads_it = std::ranges::any_of(second.operands, [&](const Operand& operand) {
    return operand.kind == Operand::kVector && operand.index == shared;
  });
  replace(first.mnemonic, "dual_");
  replace(second.mnemonic, "dual_");
  const Action x = decode_in_groups(first), y = decode_in_groups(second);
  if (!second_reads_it) return [x, y](Wave& wave) { x(wave), y(wave); };
  return [x, y, shared](Wave& wave) {
    Row other = wave.v[shared];
    x(wave);
    std::swap(other, wave.v[shared]);
    y(wave);
    wave.v[shared] = other;
  };
}

}  // namespace

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : text) {
    if (c == separator) {
      parts.emplace_back();
    } else {
      parts.back().push_back(c);
    }
  }
  return parts;
}

std::vector<std::string> spellings(std::string_view names, std::string_view suffix) {
  std::vector<std::string> words = split(names, ' ');
  for (std::string& word : words) replace(word, "*", suffix);
  return words;
}

std::vector<std::string_view> halves_of(std::string_view text) {
  constexpr std::string_view kBetween = " :: ";
  const std::size_t at = text.find(kBetween);
  if (at == std::string_view::npos) return {text};
  return {text.substr(0, at), text.substr(at + kBetween.size())};
}

Decoded decode(std::string_view text, u32 word, u64 next, const Target& target) {
  if (does_nothing(mnemonic_of(text))) return {};
  if (const auto halves = halves_of(text); halves.size() == 2)
    return {decode_dual({halves[0], target}, {halves[1], target})};
  Instruction instruction(text, target);
  instruction.word = word;
  instruction.next = next;
  if (Action action = decode_control(instruction)) return {std::move(action), /*ends_block=*/true};
  return {decode_in_groups(instruction)};
}

}  // namespace interpreter
