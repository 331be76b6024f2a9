// Source text as tokens. A parser would need each project's compiler, flags and headers; tokens
// serve C, C++, HIP, CUDA and Python alike, and the build weeds out what makes no sense.
#pragma once

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "references/base/grid.hpp"

namespace qc {

enum class Language { kCpp, kPython };

/// By the extension. C, HIP and CUDA count as C++.
std::optional<Language> language_of(const std::filesystem::path& file);

struct Token {
  enum class Kind { kWord, kNumber, kString, kSymbol };

  Kind kind = Kind::kSymbol;
  std::string_view text;
  /// Offsets in the source.
  Index begin = 0;
  Index end = 0;
  /// The position of the matching bracket; of any other token, its own.
  Index partner = 0;

  bool is(std::initializer_list<std::string_view> texts) const {
    return std::ranges::find(texts, text) != texts.end();
  }
  bool opens() const { return is({"(", "[", "{"}); }
  bool closes() const { return is({")", "]", "}"}); }
};

/// Positions of tokens, both included.
struct Span {
  Index first;
  Index last;
};

/// Comments and preprocessor lines are left out. In Python, a logical line ends with a ";" of no
/// width. The source must outlive this.
class Tokens {
 public:
  Tokens(std::string_view source, Language language);

  Language language() const { return language_; }
  Index size() const { return std::ssize(tokens_); }
  /// Before the first and after the last there are empty tokens.
  const Token& operator[](Index at) const;
  std::string_view text(Span span) const;
  Index column(Index at) const;

  /// The first of `stops` from `at` on, outside any bracket that opens on the way; or else the
  /// bracket that encloses `at`.
  Index find_after(Index at, std::initializer_list<std::string_view> stops) const;
  Index find_before(Index at, std::initializer_list<std::string_view> stops) const;

 private:
  std::string_view source_;
  Language language_;
  std::vector<Token> tokens_;
};

}  // namespace qc
