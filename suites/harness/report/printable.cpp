#include "suites/harness/report/printable.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <optional>
#include <utility>

#include <fmt/core.h>

namespace qc {
namespace {

/// The controls; the marks that reorder or break a line; surrogates; and two that XML forbids.
constexpr auto kUnprintable = std::to_array<std::pair<char32_t, char32_t>>({{0x00, 0x08},
                                                                            {0x0b, 0x1f},
                                                                            {0x7f, 0x9f},
                                                                            {0x2028, 0x202e},
                                                                            {0x2066, 0x2069},
                                                                            {0xd800, 0xdfff},
                                                                            {0xfffe, 0xffff}});

struct Character {
  char32_t code;
  std::size_t bytes;
};

/// Nothing if the text does not start with UTF-8.
std::optional<Character> first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto bytes = static_cast<std::size_t>(std::countl_one(lead));
  if (bytes == 0) return Character{lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return std::nullopt;
  char32_t code = lead & (0x7fU >> bytes);
  for (const char next : text.substr(1, bytes - 1)) {
    if ((next & 0xc0) != 0x80) return std::nullopt;
    code = code << 6 | (next & 0x3f);
  }
  constexpr std::array<char32_t, 3> kLeastOfLength{0x80, 0x800, 0x10000};
  if (code < kLeastOfLength.at(bytes - 2) || code > 0x10ffff) return std::nullopt;
  return Character{code, bytes};
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const std::optional<Character> character = first_character(text);
    const auto [code, bytes] =
        character.value_or(Character{static_cast<unsigned char>(text.front()), 1});
    const auto holds = [wanted = code](const auto& range) {
      return wanted >= range.first && wanted <= range.second;
    };
    if (character && std::ranges::none_of(kUnprintable, holds)) {
      shown += text.substr(0, bytes);
    } else {
      shown += bytes == 1 ? fmt::format("\\x{:02x}", unsigned{code})
                          : fmt::format("\\u{:04x}", unsigned{code});
    }
    text.remove_prefix(bytes);
  }
  return shown;
}

std::string indented(std::string_view text, std::size_t spaces) {
  std::string result;
  for (const char letter : printable(text)) {
    result += letter;
    if (letter == '\n') result.append(spaces, ' ');
  }
  return result;
}

std::string shell_word(std::string_view word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("@%+=:,./_-").find(letter) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

}  // namespace qc
