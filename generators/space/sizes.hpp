#pragma once

#include <string>
#include <vector>

#include "references/base/grid.hpp"

namespace qc {

/// A size that is wanted, and how it is moved to one that the declaration allows.
struct WantedSize {
  Index size = 1;
  bool or_less = false;

  Index in_units_of(Index unit) const;
  /// "below 512", "512" or "above 512", for those of around_powers_of_two().
  std::string name() const;
};

/// The nearest size below each power of two from `lowest` to `highest`, the power itself, and the
/// nearest above it. Limits, tiles and index widths are such powers.
std::vector<WantedSize> around_powers_of_two(Index lowest, Index highest);

/// The sizes at which a quick run stops, a little past those of today's largest models.
inline constexpr Index kLargestWidth = 32768;
inline constexpr Index kMostTokens = 8200;

}  // namespace qc
