#include "suites/tools/mutation/source/tokens.hpp"

#include <array>
#include <cctype>
#include <string>

namespace qc {
namespace {

constexpr auto kCppExtensions = std::to_array<std::string_view>(
    {".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hip", ".cu", ".cuh", ".inl"});

/// Each comes before those that it starts with.
constexpr auto kLongSymbols = std::to_array<std::string_view>(
    {"<<<", ">>>", "<<=", ">>=", "<=>", "...", "::", "->", "++", "--", "<<", ">>", "<=", ">=",
     "==",  "!=",  "&&",  "||",  "+=",  "-=",  "*=", "/=", "%=", "&=", "|=", "^=", "**", "//"});

bool in_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

/// The length of `text` up to and including `closer`, which a backslash escapes.
std::size_t length_through(std::string_view text, std::size_t from, std::string_view closer) {
  while (from < text.size() && !text.substr(from).starts_with(closer))
    from += text[from] == '\\' ? 2 : 1;
  return std::min(from + closer.size(), text.size());
}

/// Of the comment, preprocessor line or blank that `rest` starts with, or 0.
std::size_t skipped_length(std::string_view rest, Language language) {
  const bool cpp = language == Language::kCpp;
  if (rest.starts_with("\\\n")) return 2;
  if (cpp && rest.starts_with("/*")) return length_through(rest, 2, "*/");
  if (cpp && (rest.starts_with("//") || rest[0] == '#')) return length_through(rest, 1, "\n");
  if (rest[0] == '#') return std::min(rest.find('\n'), rest.size());
  return std::isspace(static_cast<unsigned char>(rest[0])) != 0 ? 1 : 0;
}

std::size_t number_length(std::string_view rest) {
  const std::string_view exponents = rest.starts_with("0x") || rest.starts_with("0X") ? "pP" : "eE";
  std::size_t length = 1;
  for (; length < rest.size(); ++length) {
    const char letter = rest[length];
    const bool sign = (letter == '+' || letter == '-') &&
                      exponents.find(rest[length - 1]) != std::string_view::npos;
    if (!in_word(letter) && letter != '.' && letter != '\'' && !sign) break;
  }
  return length;
}

std::pair<Token::Kind, std::size_t> next_token(std::string_view rest, Language language) {
  using enum Token::Kind;
  if (language == Language::kCpp && rest.starts_with("R\"")) {
    const std::string closer = ")" + std::string(rest.substr(2, rest.find('(') - 2)) + '"';
    const std::size_t found = rest.find(closer);
    return {kString, found == std::string_view::npos ? rest.size() : found + closer.size()};
  }
  if (rest[0] == '"' || rest[0] == '\'') {
    const bool triple = language == Language::kPython && rest.starts_with(std::string(3, rest[0]));
    const std::string_view quote = rest.substr(0, triple ? 3 : 1);
    return {kString, length_through(rest, quote.size(), quote)};
  }
  if (is_digit(rest[0]) || (rest[0] == '.' && rest.size() > 1 && is_digit(rest[1])))
    return {kNumber, number_length(rest)};
  if (in_word(rest[0])) return {kWord, std::ranges::find_if_not(rest, in_word) - rest.begin()};
  for (const std::string_view symbol : kLongSymbols) {
    if (rest.starts_with(symbol)) return {kSymbol, symbol.size()};
  }
  return {kSymbol, 1};
}

}  // namespace

std::optional<Language> language_of(const std::filesystem::path& file) {
  if (file.extension() == ".py") return Language::kPython;
  if (std::ranges::count(kCppExtensions, file.extension().string()) != 0) return Language::kCpp;
  return std::nullopt;
}

Tokens::Tokens(std::string_view source, Language language) : source_(source), language_(language) {
  std::vector<Index> open;
  const auto end_python_line = [&] {
    if (language != Language::kPython || !open.empty() || tokens_.empty()) return;
    const Index end = tokens_.back().end;
    if (tokens_.back().text != ";")
      tokens_.push_back({Token::Kind::kSymbol, ";", end, end, size()});
  };
  for (Index offset = 0; offset < std::ssize(source);) {
    const std::string_view rest = source.substr(offset);
    if (rest[0] == '\n') end_python_line();
    if (const auto skipped = static_cast<Index>(skipped_length(rest, language))) {
      offset += skipped;
      continue;
    }
    const auto [kind, length] = next_token(rest, language);
    Token token{kind, rest.substr(0, length), offset, offset + static_cast<Index>(length), size()};
    if (token.opens()) open.push_back(size());
    if (token.closes() && !open.empty()) {
      std::swap(token.partner, tokens_[open.back()].partner);
      open.pop_back();
    }
    tokens_.push_back(token);
    offset = token.end;
  }
  end_python_line();
}

const Token& Tokens::operator[](Index at) const {
  static constexpr Token kNone;
  return at >= 0 && at < size() ? tokens_[at] : kNone;
}

std::string_view Tokens::text(Span span) const {
  const Index begin = (*this)[span.first].begin;
  return source_.substr(begin, (*this)[span.last].end - begin);
}

Index Tokens::column(Index at) const {
  const Index begin = (*this)[at].begin;
  return begin - static_cast<Index>(source_.rfind('\n', begin) + 1);
}

Index Tokens::find_after(Index at, std::initializer_list<std::string_view> stops) const {
  while (at < size() && !tokens_[at].is(stops) && !tokens_[at].closes())
    at = tokens_[at].partner + 1;
  return at;
}

Index Tokens::find_before(Index at, std::initializer_list<std::string_view> stops) const {
  while (at >= 0 && !tokens_[at].is(stops) && !tokens_[at].opens()) at = tokens_[at].partner - 1;
  return at;
}

}  // namespace qc
