// Names that are made of words, and lists of words in one string.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

namespace qc {

/// The parts of `text` between separators, without the empty ones. They point into `text`.
inline std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t first = 0; first < text.size();) {
    const std::size_t end = std::min(text.find(separator, first), text.size());
    if (end > first) parts.push_back(text.substr(first, end - first));
    first = end + 1;
  }
  return parts;
}

/// Whether `word` is one of `words`, which spaces part.
inline bool lists(std::string_view words, std::string_view word) {
  return std::ranges::count(split(words, ' '), word) != 0;
}

}  // namespace qc
