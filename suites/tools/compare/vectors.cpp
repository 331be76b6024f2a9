#include "suites/tools/compare/vectors.hpp"

#include <cmath>

#include <fmt/core.h>

namespace qc::compare {

bool is_near(const Values& stored, const Values& expected, float share) {
  return ((stored - expected).abs() <= share * expected.abs() + 1e-6F || stored == expected).all();
}

Outcome compare_vectors(const Values& stored, const Values& original) {
  Outcome outcome{.explained = Precision().of_value};
  if (is_near(stored, original, kVectorRounding)) return outcome;
  outcome.original_is_finite = original.allFinite();
  if (!outcome.original_is_finite) return outcome;
  const float squares = original.square().sum();
  const float factor = (stored * original).sum() / squares;
  outcome.error = std::sqrt((stored - original).square().sum() / squares);
  if (!stored.allFinite()) {
    outcome.damage = {"not-finite", "It has NaNs or infinities."};
  } else if (const Index zeros = (stored == 0 && original != 0).count();
             zeros > 0 &&
             is_near((stored == 0).select(original, stored), original, kVectorRounding)) {
    outcome.damage = {"zeroed", fmt::format("{} of its values are zero.", zeros)};
  } else if (is_near(stored, factor * original, kVectorRounding)) {
    outcome.damage = {"constant-factor", fmt::format("It is {:.3g} times the original.", factor)};
  } else {
    outcome.damage = {kDiffers, fmt::format("It differs from the original{}, and no module makes "
                                            "up for that.",
                                            squares > 0 ? " by " + percent(outcome.error) : "")};
  }
  return outcome;
}

}  // namespace qc::compare
