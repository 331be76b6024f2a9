// AWQ and SmoothQuant scale each input of a module, and undo that in whatever feeds it: a norm, or
// the rows of the module before. So the factors are never free. Each must be undone somewhere.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "suites/tools/compare/outcome.hpp"
#include "suites/tools/compare/pairing.hpp"

namespace qc::compare {

/// What a module's columns may have been multiplied by.
struct InputFactors {
  /// Empty: nothing. In a candidate, a NaN is not known, and is found from the weights.
  Values factors;
  /// The pair of the norm that was divided by them, if it was a norm.
  std::optional<Index> norm;
};

/// The factors that make up for a changed norm, which may scale by its weights or by one more.
std::vector<InputFactors> factors_of_norm(const Pair& norm, Index place);
/// The original with those factors, and then its rotation.
Matrix expected_of(const Pair& pair, const InputFactors& inputs);
/// The candidate that a sample of rows is nearest to, whatever the rows' own factors, or none.
InputFactors choose_inputs(const Pair& pair, std::span<const InputFactors> candidates);

/// Whether a projection's outputs are the other's inputs, each scaled but not mixed on the way.
bool feeds(std::string_view first_key, std::string_view second_key);

struct Link {
  /// For a sound module, its fit with the factors that were found.
  Fit first;
  Fit second;
  /// The factor of each row of the first. Empty if the two are not smoothed.
  Values factors;
  /// The two hold but for this factor, which either may have.
  std::optional<double> shared_factor;
};

/// Links two modules of which the first feeds the second, given their fits without smoothing.
Link link_of(Fit first, Fit second, Index heads);
Level level_of(const Values& factors);

}  // namespace qc::compare
