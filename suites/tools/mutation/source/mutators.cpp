#include "suites/tools/mutation/source/mutators.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>

#include <fmt/core.h>

#include "suites/tools/mutation/source/syntax.hpp"

namespace qc {
namespace {

using enum Token::Kind;

struct Swap {
  std::string_view mutator;
  std::string_view from;
  std::string_view to;
};

constexpr auto kBinarySwaps = std::to_array<Swap>({
    {"operator", "+", "-"},    {"operator", "-", "+"},    {"operator", "*", "+"},
    {"operator", "/", "*"},    {"operator", "//", "*"},   {"operator", "%", "*"},
    {"operator", "+=", "-="},  {"operator", "+=", "="},   {"operator", "-=", "+="},
    {"operator", "*=", "/="},  {"operator", "/=", "*="},  {"operator", "|=", "="},
    {"operator", "<<", ">>"},  {"operator", ">>", "<<"},  {"operator", "&", "|"},
    {"operator", "|", "&"},    {"operator", "^", "|"},    {"condition", "==", "!="},
    {"condition", "!=", "=="}, {"condition", "&&", "||"}, {"condition", "||", "&&"},
    {"bound", "<", "<="},      {"bound", "<=", "<"},      {"bound", ">", ">="},
    {"bound", ">=", ">"},
});

constexpr auto kTokenSwaps = std::to_array<Swap>({
    {"condition", "!", ""},
    {"condition", "not", ""},
    {"condition", "and", "or"},
    {"condition", "or", "and"},
    {"constant", "true", "false"},
    {"constant", "false", "true"},
    {"constant", "True", "False"},
    {"constant", "False", "True"},
    {"thread-for-block", "blockIdx", "threadIdx"},
    {"thread-for-block", "threadIdx", "blockIdx"},
});

std::string changed_number(std::string_view literal) {
  std::string digits(literal);
  std::erase_if(digits, [](char letter) { return letter == '\'' || letter == '_'; });
  const bool hex = digits.starts_with("0x") || digits.starts_with("0X");
  if (digits.find_first_of(hex ? ".pP" : ".eE") != std::string::npos)
    return fmt::format("({} {})", literal,
                       std::strtod(digits.c_str(), nullptr) == 0 ? "+ 1" : "* 2");
  const bool binary = digits.starts_with("0b");
  char* suffix = nullptr;
  const auto next = std::strtoull(digits.c_str() + (binary ? 2 : 0), &suffix, binary ? 2 : 0) + 1;
  return hex ? fmt::format("0x{:X}{}", next, suffix) : fmt::format("{}{}", next, suffix);
}

void change_token(const Tokens& tokens, Index at, std::vector<Edit>& edits) {
  const Token& token = tokens[at];
  const auto apply = [&](const auto& swaps) {
    for (const Swap& swap : swaps) {
      if (swap.from == token.text) edits.push_back({swap.mutator, {at, at}, std::string(swap.to)});
    }
  };
  apply(kTokenSwaps);
  if (token.kind == kSymbol && is_binary_operator(tokens, at)) apply(kBinarySwaps);
  if (token.kind == kNumber) edits.push_back({"constant", {at, at}, changed_number(token.text)});
  if (tokens.language() == Language::kPython && token.text == "float32" &&
      tokens[at - 1].text == ".")
    edits.push_back({"narrower-accumulator", {at, at}, "float16"});
}

/// `a[i][j]`, `a[i, j]`, `a.load(i, j)` and `blockIdx.x`.
void swap_indices(const Tokens& tokens, Index at, std::vector<Edit>& edits) {
  const auto swap = [&](Span left, Span right) {
    if (left.last < left.first || right.last < right.first) return;
    if (tokens.text(left) == tokens.text(right)) return;
    const std::string_view whole = tokens.text({left.first, right.last});
    const std::size_t before = tokens.text(left).size();
    const std::string_view between =
        whole.substr(before, whole.size() - before - tokens.text(right).size());
    edits.push_back({"swapped-indices",
                     {left.first, right.last},
                     fmt::format("{}{}{}", tokens.text(right), between, tokens.text(left))});
  };
  const Token& token = tokens[at];
  if (token.is({"x", "y", "z"}) &&
      tokens[at - 2].is({"threadIdx", "blockIdx", "blockDim", "gridDim"}))
    edits.push_back({"swapped-indices", {at, at}, token.text == "x" ? "y" : "x"});
  if (tokens[at - 1].kind != kWord) return;

  if (const Index second = token.partner + 1; token.text == "[" && tokens[second].text == "[")
    swap({at + 1, token.partner - 1}, {second + 1, tokens[second].partner - 1});
  if (token.text == "[" || (token.text == "(" && tokens[at - 2].is({".", "->"}))) {
    const std::vector<Span> indices = arguments_of(tokens, at);
    if (indices.size() > 1 && tokens[indices[0].first].kind != kString)
      swap(indices[0], indices[1]);
  }
}

void plain_add_for_atomic(const Tokens& tokens, Index at, std::vector<Edit>& edits) {
  if (!tokens[at].is({"atomicAdd", "unsafeAtomicAdd"}) || tokens[at + 1].text != "(") return;
  const std::vector<Span> arguments = arguments_of(tokens, at + 1);
  if (arguments.size() != 2) return;
  edits.push_back({"plain-add-for-atomic",
                   {at, tokens[at + 1].partner},
                   fmt::format("((*({0}) += ({1})) - ({1}))", tokens.text(arguments[0]),
                               tokens.text(arguments[1]))});
}

bool last_declared_float(const Tokens& tokens, Index use) {
  for (Index at = use - 1; at > 0; --at) {
    if (tokens[at].text == tokens[use].text && tokens[at - 1].is({"float", "int", "double"}))
      return tokens[at - 1].text == "float";
  }
  return false;
}

/// Rounds a running sum to float16's 11 bits by Veltkamp's splitting, which needs no header.
void narrow_accumulator(const Tokens& tokens, Span statement, std::vector<Edit>& edits) {
  const Index plus = tokens.find_after(statement.first, {"+=", ";"});
  if (tokens[plus].text != "+=" || !last_declared_float(tokens, statement.first)) return;
  edits.push_back({"narrower-accumulator", statement,
                   fmt::format("{{ {0} volatile float high = {1} * 8193.0F; "
                               "volatile float low = high - {1}; {1} = high - low; }}",
                               tokens.text(statement), tokens.text({statement.first, plus - 1}))});
}

void drop_statement(const Tokens& tokens, Span statement, std::vector<Edit>& edits) {
  const Token& called = tokens[tokens[statement.last - 1].partner - 1];
  const bool barrier = called.is({"__syncthreads", "__syncwarp", "__threadfence", "debug_barrier"});
  edits.push_back({barrier ? "dropped-barrier" : "dropped-statement", statement,
                   tokens.language() == Language::kPython ? "pass" : "{}"});
}

}  // namespace

std::vector<Edit> possible_edits(const Tokens& tokens,
                                 const std::vector<std::string>& ignored_calls) {
  const std::vector<bool> inert = inert_tokens(tokens, ignored_calls);
  std::vector<Edit> edits;
  for (Index at = 0; at < tokens.size(); ++at) {
    if (inert[at]) continue;
    change_token(tokens, at, edits);
    swap_indices(tokens, at, edits);
    plain_add_for_atomic(tokens, at, edits);
  }
  for (const Span statement : acting_statements(tokens)) {
    if (inert[statement.first] || inert[statement.last - 1]) continue;
    drop_statement(tokens, statement, edits);
    narrow_accumulator(tokens, statement, edits);
  }
  std::ranges::stable_sort(edits, {}, [](const Edit& edit) { return edit.replaced.first; });
  return edits;
}

}  // namespace qc
