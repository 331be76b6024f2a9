// What the references of quantizers share: a quotient is known to a few roundings, so a code or a
// scale is one of an interval of outcomes.
#pragma once

#include "references/bounds/estimate.hpp"

namespace qc {

/// A quotient may be a product with a reciprocal, and a hardware reciprocal is good to one ulp.
inline constexpr double kQuotientError = 6 * kUnitRoundoff;

inline Estimate as_estimate(Interval outcomes) {
  // An implementation lands on an end, not anywhere between, so the variance is not a third.
  const double radius = outcomes.radius();
  return {outcomes.low + radius, radius, radius * radius};
}

}  // namespace qc
