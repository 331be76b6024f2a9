#include "generators/cases/dispatch/architectures.hpp"

#include <algorithm>

namespace qc {
namespace {

std::string make_suffix(SuffixKind kind, Random random) {
  const bool xnack_first = random.below(2) == 0;
  const std::string first = xnack_first ? ":xnack" : ":sramecc";
  const std::string second = xnack_first ? ":sramecc" : ":xnack";
  const std::string first_sign = random.below(2) == 0 ? "+" : "-";
  const std::string second_sign = random.below(2) == 0 ? "+" : "-";
  // A gate that stops at the first good feature misses what comes after it.
  const std::string lead = random.below(2) == 0 ? second + second_sign : "";
  switch (kind) {
    case SuffixKind::kNone: break;
    case SuffixKind::kOneFeature: return first + first_sign;
    case SuffixKind::kBothFeatures: return first + first_sign + second + second_sign;
    case SuffixKind::kDigit: return std::to_string(random.below(10));
    case SuffixKind::kLetters: return lead + "garbage";
    case SuffixKind::kTrailingColon: return lead + ":";
    case SuffixKind::kNoSign: return lead + first;
    case SuffixKind::kUnknownFeature: return lead + ":foo" + first_sign;
    case SuffixKind::kRepeatedFeature: return first + first_sign + lead + first + second_sign;
  }
  return "";
}

}  // namespace

ArchitectureName::ArchitectureName(std::string name_stem, SuffixKind suffix_kind, Random random)
    : stem(std::move(name_stem)), kind(suffix_kind), text(stem + make_suffix(kind, random)) {}

bool ArchitectureName::is_in(const std::vector<std::string>& declared) const {
  // One more digit makes another stem, which may be declared too.
  const std::string& whole_stem = kind == SuffixKind::kDigit ? text : stem;
  return std::ranges::count(declared, whole_stem + "*") != 0 ||
         (kind <= SuffixKind::kDigit && std::ranges::count(declared, whole_stem) != 0);
}

std::vector<std::string> stems_around(const std::vector<std::string>& declared) {
  std::vector<std::string> stems;
  const auto add = [&](const std::string& stem) {
    if (std::ranges::count(stems, stem) == 0) stems.push_back(stem);
  };
  for (const std::string& entry : declared) add(entry.substr(0, entry.find('*')));
  for (const char* stem :
       {"gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1200", "gfx1201",
        "gfx1202", "gfx1210", "gfx1030", "gfx90a", "gfx942", "gfx950", "gfx110", "gfx120", ""}) {
    add(stem);
  }
  return stems;
}

}  // namespace qc
