// An outline is a loose form of a pattern: letters, and wildcards for one letter or for any run.
// It matches the start of every name that the pattern matches. All outlines share one trie, so a
// name is tried only against the few patterns whose outline it fits.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "references/base/grid.hpp"

namespace qc {

using Outline = std::u16string;

/// Whatever is not a single letter becomes a run. The empty outline, which fits every name, is the
/// answer to anything unusual.
Outline outline_of_regex(std::string_view regex);
/// For a text at the start of a name, or anywhere in it.
Outline outline_of_text(std::string_view text, bool at_start);

class OutlineTrie {
 public:
  void add(const Outline& outline, std::int32_t pattern);

  /// The patterns whose outlines fit. `steps` grows by the work done.
  std::vector<std::int32_t> candidates(std::string_view name, Index& steps);

 private:
  struct Node {
    char16_t symbol = 0;
    std::int32_t first_child = -1;
    std::int32_t sibling = -1;
    std::int32_t first_pattern = -1;
    std::uint32_t last_visit = 0;
  };

  void enter(std::int32_t number, std::vector<std::int32_t>& found);

  std::vector<Node> nodes_ = std::vector<Node>(1);
  /// For each pattern, another with the same outline.
  std::vector<std::int32_t> next_pattern_;
  std::uint32_t visit_ = 0;
  std::vector<std::int32_t> current_;
  std::vector<std::int32_t> reached_;
  std::vector<std::int32_t> runs_;
};

}  // namespace qc
