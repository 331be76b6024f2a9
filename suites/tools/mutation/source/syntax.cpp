#include "suites/tools/mutation/source/syntax.hpp"

#include <algorithm>

namespace qc {
namespace {

using enum Token::Kind;

/// The ">" that ends the template arguments begun at `open`, if that is what they are.
std::optional<Index> template_end(const Tokens& tokens, Index open) {
  if (tokens[open].text != "<" || tokens.language() == Language::kPython) return std::nullopt;
  const bool spaced = tokens[open].end != tokens[open + 1].begin;
  if (spaced || tokens[open - 1].kind != kWord) return std::nullopt;
  const Index close = tokens.find_after(open + 1, {">", ">>", ">>>", ";", "&&", "||", "?", "{"});
  return tokens[close].is({">", ">>", ">>>"}) ? std::optional(close) : std::nullopt;
}

/// Where the statement itself starts, after any `if (...)`, `else`, `case X:` and the like.
Index after_control(const Tokens& tokens, Index at) {
  while (at < tokens.size()) {
    if (tokens[at].is({"if", "for", "while", "switch", "catch", "QC_UNLESS_BUG"})) {
      at = tokens.find_after(at, {"("});
      if (at < tokens.size()) at = std::max(at, tokens[at].partner) + 1;
    } else if (tokens[at].is({"case", "default"})) {
      at = tokens.find_after(at, {":"}) + 1;
    } else if (tokens[at].is({"else", "do", "try"})) {
      ++at;
    } else {
      break;
    }
  }
  return at;
}

Index statement_end(const Tokens& tokens, Index at) {
  at = after_control(tokens, at);
  return tokens[at].text == "{" ? tokens[at].partner : tokens.find_after(at, {";"});
}

bool opens_body(const Tokens& tokens, Index at) {
  return tokens[at].text == "{" && tokens[at - 1].is({")", "]", "{", "}", ";", ":", "else", "do",
                                                      "try", "const", "noexcept", "override"});
}

bool acts_in_cpp(const Tokens& tokens, Index at) {
  if (tokens[at].is({"return", "break", "continue"})) return tokens[at + 1].text == ";";
  if (tokens[at].is({"++", "--", "*"})) return true;
  if (tokens[at].kind != kWord || tokens[at].is({"auto", "const", "using"})) return false;
  // A declaration starts with a type, then a name.
  while (tokens[at + 1].text == "::") at += 2;
  at = template_end(tokens, at + 1).value_or(at) + 1;
  return tokens[at].kind != kWord && !tokens[at].is({"*", "&", "**", "&&"});
}

/// A plain assignment is left alone: without it the name is undefined, which any test notices.
bool acts_in_python(const Tokens& tokens, Span line) {
  if (tokens[line.first].is({"break", "continue"})) return true;
  return tokens[line.first].kind == kWord && !tokens[line.first].is({"return", "yield", "pass"}) &&
         tokens[line.first + 1].kind == kSymbol && !tokens[line.first + 1].is({"=", ",", ":"}) &&
         tokens.find_after(line.first, {":", ";"}) == line.last;
}

/// The last token of the block under the Python line that starts at `header`.
Index indented_block_end(const Tokens& tokens, Index header) {
  Index last = tokens.find_after(header, {";"});
  while (last + 1 < tokens.size() && tokens.column(last + 1) > tokens.column(header))
    last = tokens.find_after(last + 1, {";"});
  return last;
}

/// The hook whose name is at `at`, with all that cannot matter while it is false.
Span hook_span(const Tokens& tokens, Index at) {
  const Index close = tokens[at + 1].partner;
  while (tokens[at - 1].text == ".") at -= 2;
  const bool negated = tokens[at - 1].is({"!", "not"});
  Span span{negated ? at - 1 : at, close};
  if (!negated) {
    span = {
        tokens.find_before(at, {"||", "or", "?", ":", ",", "=", ";", "return", "if", "elif"}) + 1,
        tokens.find_after(at, {"||", "or", "?", ":", ",", ";", "else"}) - 1};
    const Token& before = tokens[span.first - 1];
    const Token& after = tokens[span.last + 1];
    if (before.text == "(" && tokens[span.first - 2].text == "if" && after.text == ")")
      return {span.first, statement_end(tokens, span.last + 2)};
    if (before.is({"if", "elif"}) && after.text == ":")
      return {span.first, indented_block_end(tokens, span.first - 1)};
    if (before.text != "||" && after.text == "?")
      return {span.first, tokens.find_after(span.last + 1, {":"})};
  }
  if (tokens[span.first - 1].is({"&&", "||", "and", "or"})) return {span.first - 1, span.last};
  if (tokens[span.last + 1].is({"&&", "||", "and", "or"})) ++span.last;
  return span;
}

std::optional<Span> inert_span_at(const Tokens& tokens, Index at,
                                  const std::vector<std::string>& ignored_calls) {
  const Token& token = tokens[at];
  if (token.is({"throw", "raise", "assert", "static_assert", "import", "@"}))
    return Span{at, tokens.find_after(at, {";"})};
  if (token.text == "operator") return Span{at, at + 1};
  // A format string, and what it prints.
  if (token.kind == kString && token.text.find("{}") != std::string_view::npos &&
      token.text.find(' ') != std::string_view::npos && tokens[at + 1].text == ",") {
    return Span{at, tokens.find_after(at, {";"}) - 1};
  }
  if (tokens[at + 1].text != "(") return std::nullopt;
  if (token.text == (tokens.language() == Language::kPython ? "mutant" : "QC_MUTANT"))
    return hook_span(tokens, at);
  if (std::ranges::count(ignored_calls, token.text) != 0) return Span{at, tokens[at + 1].partner};
  return std::nullopt;
}

}  // namespace

bool is_binary_operator(const Tokens& tokens, Index at) {
  const Token& left = tokens[at - 1];
  const Token& symbol = tokens[at];
  const Token& right = tokens[at + 1];
  const bool after_operand =
      (left.kind != kSymbol || left.closes()) &&
      !left.is({"return", "case", "else", "in", "if", "and", "or", "template", "const", "auto"});
  // A pointer or reference leans to one side, as in `float* out`.
  const bool balanced = (left.end == symbol.begin) == (symbol.end == right.begin);
  if (!after_operand || !balanced || right.closes() || right.is({",", ">"})) return false;
  if (symbol.is({">", ">>"})) return !template_end(tokens, tokens.find_before(at, {"<", ";"}));
  return !template_end(tokens, at);
}

std::vector<Span> acting_statements(const Tokens& tokens) {
  std::vector<Span> statements;
  if (tokens.language() == Language::kPython) {
    for (Span line{0, -1}; line.first < tokens.size(); line.first = line.last + 1) {
      line.last = tokens.find_after(line.first, {";"});
      if (acts_in_python(tokens, line)) statements.push_back(line);
    }
    return statements;
  }
  for (Index body = 0; body < tokens.size(); ++body) {
    if (!opens_body(tokens, body)) continue;
    for (Index at = body + 1; at < tokens[body].partner;) {
      const Span statement{after_control(tokens, at), statement_end(tokens, at)};
      if (tokens[statement.last].text == ";" && acts_in_cpp(tokens, statement.first))
        statements.push_back(statement);
      at = std::max(at, statement.last) + 1;
    }
  }
  return statements;
}

std::vector<Span> arguments_of(const Tokens& tokens, Index open) {
  std::vector<Span> arguments;
  for (Index first = open + 1; first < tokens[open].partner; first = arguments.back().last + 2)
    arguments.push_back({first, tokens.find_after(first, {","}) - 1});
  return arguments;
}

std::vector<bool> inert_tokens(const Tokens& tokens,
                               const std::vector<std::string>& ignored_calls) {
  std::vector<bool> inert(tokens.size());
  for (Index at = 0; at < tokens.size(); ++at) {
    const std::optional<Span> span = inert_span_at(tokens, at, ignored_calls);
    if (!span) continue;
    for (Index i = std::max<Index>(span->first, 0); i <= span->last && i < tokens.size(); ++i)
      inert[i] = true;
  }
  return inert;
}

}  // namespace qc
