#include "references/base/lookup.hpp"

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <numeric>
#include <utility>

#include <fmt/format.h>

namespace qc {
namespace {

constexpr std::size_t kMostSuggested = 4;
constexpr std::size_t kMostListed = 24;
/// A shorter one is part of too many names.
constexpr std::size_t kShortestPart = 3;
/// A longer one is no slip, and would be slow to compare.
constexpr std::size_t kLongestName = 200;

/// Case, leading dashes, and `_` for `-` cost nothing.
std::string folded(std::string_view name) {
  std::string plain;
  for (const unsigned char letter : name) {
    if (letter != '-' || !plain.empty())
      plain += letter == '_' ? '-' : static_cast<char>(std::tolower(letter));
  }
  return plain;
}

/// How many letters must be added, dropped, replaced, or swapped with the next.
std::size_t edits_between(const std::string& one, const std::string& other) {
  std::vector<std::size_t> row(other.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> above;
  for (std::size_t i = 1; i <= one.size(); ++i) {
    const std::vector<std::size_t> two_above = std::exchange(above, row);
    row[0] = i;
    for (std::size_t j = 1; j <= other.size(); ++j) {
      const std::size_t replaced = above[j - 1] + (one[i - 1] == other[j - 1] ? 0 : 1);
      row[j] = std::min({replaced, above[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && one[i - 1] == other[j - 2] && one[i - 2] == other[j - 1])
        row[j] = std::min(row[j], two_above[j - 2] + 1);
    }
  }
  return row.back();
}

/// The nearest within one edit for every three letters, or else those that hold the name.
std::vector<std::string> likely_meant(std::string_view name,
                                      const std::vector<std::string>& known) {
  const std::string typed = folded(name.substr(0, kLongestName));
  std::size_t fewest = std::max<std::size_t>(1, typed.size() / 3);
  std::vector<std::string> nearest;
  std::vector<std::string> holders;
  for (const std::string& candidate : known) {
    const std::string plain = folded(candidate);
    const std::size_t edits = edits_between(typed, plain);
    if (edits < fewest) nearest.clear();
    fewest = std::min(fewest, edits);
    if (edits == fewest) nearest.push_back(candidate);
    if (typed.size() >= kShortestPart && plain.find(typed) != std::string::npos)
      holders.push_back(candidate);
  }
  return nearest.empty() ? holders : nearest;
}

std::string first_few(const std::vector<std::string>& names, std::size_t most,
                      std::string_view separator) {
  const auto shown = static_cast<std::ptrdiff_t>(std::min(names.size(), most));
  return fmt::format("{}{}", fmt::join(names.begin(), names.begin() + shown, separator),
                     names.size() > most ? fmt::format(" ({} more)", names.size() - most) : "");
}

}  // namespace

std::string hint_for(std::string_view name, const std::vector<std::string>& known) {
  if (known.empty()) return "there is none";
  const std::vector<std::string> meant = likely_meant(name, known);
  return meant.empty() ? "there are: " + first_few(known, kMostListed, ", ")
                       : "did you mean " + first_few(meant, kMostSuggested, " or ") + "?";
}

InputError unknown_name(std::string_view name, const std::vector<std::string>& known,
                        std::string_view what) {
  return InputError(fmt::format("there is no {} '{}'; {}", what, name, hint_for(name, known)));
}

void require_name(std::string_view name, const std::vector<std::string>& known,
                  std::string_view what) {
  if (std::ranges::find(known, name) == known.end()) throw unknown_name(name, known, what);
}

}  // namespace qc
