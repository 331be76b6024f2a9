// The test of gain. Rounding to nearest has no bias, so the slope of an output's errors on its
// expected values is near 0, however wide the bounds are. docs/judging.md derives the test.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "references/bounds/estimate.hpp"
#include "references/bounds/numerics.hpp"

namespace qc {

/// One slope, with what a correct implementation's bias can add to it and take from it.
struct Gain {
  double slope = 0;
  double allowed_above = 0;
  double allowed_below = 0;
};

/// Nothing if too few elements have a rounding error to measure it by.
std::optional<Gain> gain_of(const Grid<double>& actual, const Estimates& expected,
                            const Numerics& numerics);

/// The sums of some gains, which is all that the test needs, and which shards can add up.
struct GainSums {
  Index count = 0;
  Gain total;
  double squares = 0;

  void add(const Gain& gain);
  void add(const GainSums& others);
  Gain mean() const;

  /// Whether the mean slope lies beyond what is allowed, by more than chance explains. The gains
  /// must be independent.
  bool is_biased() const;
  /// The least slope for which it would, in either direction. Infinite with too few gains.
  double least_seen() const;

 private:
  double margin_for_chance() const;
};

/// By the name of a group of outputs, such as a type or a kernel.
using GainGroups = std::map<std::string, GainSums>;
inline const std::string kAllOutputs = "all outputs";

}  // namespace qc
