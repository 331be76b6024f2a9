// Architecture names as HIP reports them, a stem and its features, and names that only look so.
#pragma once

#include <string>
#include <vector>

#include "generators/space/random.hpp"
#include "references/base/lookup.hpp"

namespace qc {

enum class SuffixKind {
  kNone,
  kOneFeature,
  kBothFeatures,
  /// The rest are malformed.
  kDigit,
  kLetters,
  kTrailingColon,
  kNoSign,
  kUnknownFeature,
  kRepeatedFeature,
};
inline constexpr EnumNames<SuffixKind, 9> kSuffixKindNames("kind of suffix", "none", "one-feature",
                                                           "both-features", "digit", "letters",
                                                           "trailing-colon", "no-sign",
                                                           "unknown-feature", "repeated-feature");

struct ArchitectureName {
  ArchitectureName(std::string name_stem, SuffixKind suffix_kind, Random random);

  /// Whether a declared list has it. An entry stands for its stem with any well-formed features;
  /// one that ends in `*`, for its stem with anything after it but a digit.
  bool is_in(const std::vector<std::string>& declared) const;

  std::string stem;
  SuffixKind kind;
  std::string text;
};

/// The declared stems, then their near misses and other generations.
std::vector<std::string> stems_around(const std::vector<std::string>& declared);

}  // namespace qc
