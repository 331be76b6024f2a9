#include "suites/tools/audit/needs.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace qc::audit {

bool has_any(const Names& names, const Words& words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return names.contains(word); });
}

Names unmet(const Needs& needs, Names present) {
  const auto is_unmet = [&](const Need& need) {
    const auto is_present = [&](std::string_view name) { return present.contains(name); };
    return std::ranges::all_of(need.given, is_present) && !has_any(present, need.one_of);
  };
  Names missing;
  for (auto need = std::ranges::find_if(needs, is_unmet); need != needs.end();
       need = std::ranges::find_if(needs, is_unmet)) {
    missing.insert(need->one_of.front());
    present.insert(need->one_of.front());
  }
  return missing;
}

std::vector<Range> gaps_in(const std::set<Index>& present, Index count) {
  std::vector<Range> gaps;
  Index next = 0;
  for (const Index number : present) {
    if (number >= count) break;
    if (number > next) gaps.push_back({next, number - next});
    next = std::max(next, number + 1);
  }
  if (next < count) gaps.push_back({next, count - next});
  return gaps;
}

std::string absent_runs(std::string_view noun, const std::vector<Range>& gaps) {
  if (gaps.size() == 1 && gaps[0].count == 1)
    return fmt::format("There is no {} {}", noun, gaps[0].first);
  constexpr std::size_t kShown = 8;
  std::string text = fmt::format("There are no {}s", noun);
  for (std::size_t i = 0; i < std::min(gaps.size(), kShown); ++i) {
    text += fmt::format("{} {}", i == 0 ? "" : i + 1 == gaps.size() ? " and" : ",", gaps[i].first);
    if (gaps[i].count > 1) text += fmt::format(" to {}", gaps[i].end() - 1);
  }
  return gaps.size() > kShown ? text + " and others" : text;
}

}  // namespace qc::audit
