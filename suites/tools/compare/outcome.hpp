#pragma once

#include <optional>
#include <vector>

#include "suites/tools/compare/diagnosis.hpp"

namespace qc::compare {

/// The middle of the logarithms of a module's smoothing factors, by two rules. Each tool holds one
/// of them near the same value in every layer, as AWQ holds the second at 0.
using Level = Eigen::Array2d;

/// What is kept of comparing one Pair. It is small, since a model may have 100,000 of them.
struct Outcome {
  /// Root mean squares, as shares of the original's.
  double error = 0;
  double explained = 0;
  std::optional<Damage> damage;
  /// It differs, and is not judged.
  bool in_doubt = false;
  bool original_is_finite = true;
  Index dead_inputs = 0;

  /// The pair of the norm whose change its columns make up for, and the size of that change.
  std::optional<Index> norm;
  double norm_change = 0;
  /// Its damage is gone if it was a norm that went wrong: its neighbours have the same columns.
  bool blames_norm = false;
  /// For a module whose rows are smoothed: their level, and whether its bias went with them.
  std::optional<Level> level;
  bool bias_follows = false;
  /// Its rows and the columns of that pair should cancel, and leave this factor in one of the two.
  struct SharedFactor {
    Index with;
    double factor;
  };
  std::optional<SharedFactor> shared_factor;

  /// For a rotated model, since no rotation changes them: its size as a share of the original's,
  /// and values that are lost.
  double size = 1;
  std::optional<Damage> lost;

  /// The error, in units of what rounding to nearest would leave.
  double ratio() const { return explained > 0 ? error / explained : 0; }
};

}  // namespace qc::compare
