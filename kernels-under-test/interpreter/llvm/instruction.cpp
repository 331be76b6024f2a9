#include "interpreter/llvm/instruction.hpp"

#include <optional>

namespace interpreter {
namespace {

struct NamedRegister {
  std::string_view name;
  int index;
};
/// Each is a pair, whose halves are NAME_lo and NAME_hi.
constexpr NamedRegister kPairs[] = {
    {"flat_scratch", 102}, {"xnack_mask", 104}, {"vcc", kVcc}, {"exec", kExec}};

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

/// Removes `before` and `after` from the ends of `text`, if it has both.
bool unwrap(std::string_view& text, std::string_view before, std::string_view after = "") {
  if (text.size() <= before.size() + after.size() || !text.starts_with(before) ||
      !text.ends_with(after))
    return false;
  text = text.substr(before.size(), text.size() - before.size() - after.size());
  return true;
}

std::optional<i64> parse_integer(std::string_view text) {
  const bool negative = unwrap(text, "-");
  const int base = unwrap(text, "0x") ? 16 : 10;
  u64 value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return negative ? -value : value;
}

/// The `3` of v3, or the `[4:7]` of v[4:7].
bool parse_range(std::string_view text, int first, Operand& operand) {
  unwrap(text, "[", "]");
  const std::size_t colon = text.find(':');
  const auto low = parse_integer(text.substr(0, colon));
  const auto high = parse_integer(text.substr(colon + 1));
  if (!low || !high) return false;
  operand.index = first + *low;
  operand.count = *high - *low + 1;
  return true;
}

bool parse_register(std::string_view text, const Target& target, Operand& operand) {
  operand.kind = Operand::kScalar;
  for (const auto& [name, index] : kPairs) {
    if (!text.starts_with(name)) continue;
    operand.index = index + (text.ends_with("_hi") ? 1 : 0);
    operand.count = text == name ? 2 : 1;
    return text == name || text.ends_with("_lo") || text.ends_with("_hi");
  }
  if (text == "m0") return parse_range("0", kM0, operand);
  if (unwrap(text, "ttmp")) return parse_range(text, kFirstTrapTemporary, operand);
  if (unwrap(text, "s")) return parse_range(text, 0, operand);

  operand.kind = Operand::kVector;
  operand.high = unwrap(text, "", ".h");
  unwrap(text, "", ".l");
  if (unwrap(text, "a")) return parse_range(text, target.first_accumulator, operand);
  return unwrap(text, "v") && parse_range(text, 0, operand);
}

bool parse_constant(std::string_view text, Operand& operand) {
  const std::optional<i64> integer = text == "null"               ? 0
                                     : text == "src_shared_base"  ? kSharedAperture
                                     : text == "src_private_base" ? kPrivateAperture
                                                                  : parse_integer(text);
  operand.kind = integer ? Operand::kInteger : Operand::kReal;
  operand.integer = integer.value_or(0);
  return integer || std::from_chars(text.begin(), text.end(), operand.real).ptr == text.end();
}

std::optional<Operand> parse_operand(std::string_view text, const Target& target) {
  Operand operand;
  operand.negate =
      unwrap(text, "neg(", ")") || (text.size() > 1 && !is_digit(text[1]) && unwrap(text, "-"));
  operand.absolute = unwrap(text, "|", "|");
  operand.sign_extend = unwrap(text, "sext(", ")");
  unwrap(text, "lit(", ")");
  if (text == "off" || (text.ends_with(')') && !contains(text, ":"))) return operand;
  if (parse_constant(text, operand) || parse_register(text, target, operand)) return operand;
  return std::nullopt;
}

}  // namespace

std::string mnemonic_of(std::string_view text) {
  std::string_view name = text.substr(0, text.find(' '));
  for (const char* suffix : {"_dpp", "_sdwa", "_e32", "_e64"}) unwrap(name, "", suffix);
  return std::string(name);
}

Instruction::Instruction(std::string_view text, const Target& kernel)
    : mnemonic(mnemonic_of(text)), target(kernel) {
  int depth = 0;
  for (std::size_t start = text.find(' '), at = start; at <= text.size(); ++at) {
    const char c = at < text.size() ? text[at] : ' ';
    if (c == '[' || c == '(') ++depth;
    if (c == ']' || c == ')') --depth;
    if (depth != 0 || (c != ' ' && c != ',')) continue;
    if (at > start) add(text.substr(start, at - start));
    start = at + 1;
  }
}

void Instruction::add(std::string_view token) {
  if (const std::optional<Operand> parsed = parse_operand(token, target)) {
    if (parsed->kind == Operand::kVector && parsed->index + parsed->count > target.vector_registers)
      unsupported("registers beyond the " + std::to_string(target.vector_registers) +
                  " that a kernel's descriptor asks for");
    operands.push_back(*parsed);
    return;
  }
  const std::size_t colon = token.find(':');
  modifiers_.emplace(token.substr(0, colon),
                     colon != std::string_view::npos ? token.substr(colon + 1) : "");
}

const Operand& Instruction::operand(std::size_t position) const {
  if (position >= operands.size()) unsupported("these operands of " + mnemonic);
  return operands[position];
}

int Instruction::vector(std::size_t position) const {
  if (operand(position).kind != Operand::kVector) unsupported("these operands of " + mnemonic);
  return operands[position].index;
}

int Instruction::scalar(std::size_t position) const {
  if (operand(position).kind == Operand::kVector) unsupported("these operands of " + mnemonic);
  return operands[position].index;
}

std::string Instruction::take_text(const std::string& modifier) {
  const auto entry = modifiers_.extract(modifier);
  return entry ? entry.mapped() : "";
}

int Instruction::take_number(const std::string& modifier, int otherwise) {
  if (!has(modifier)) return otherwise;
  const std::optional<i64> number = parse_integer(modifiers_[modifier]);
  if (number) take(modifier);
  return number.value_or(otherwise);
}

u32 Instruction::take_list(const std::string& modifier, u32 otherwise, int bits) {
  if (!has(modifier)) return otherwise;
  u32 list = 0, shift = 0;
  for (const char c : take_text(modifier)) {
    if (!is_digit(c)) continue;
    list |= static_cast<u32>(c - '0') << shift;
    shift += bits;
  }
  return list;
}

void Instruction::expect_no_other_modifier() const {
  if (!modifiers_.empty())
    unsupported("the modifier " + modifiers_.begin()->first + " of " + mnemonic);
}

}  // namespace interpreter
