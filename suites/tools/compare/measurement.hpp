// One pass over a stored matrix and its original.
#pragma once

#include <vector>

#include "suites/tools/compare/matrix.hpp"
#include "suites/tools/compare/precision.hpp"

namespace qc::compare {

/// Sums along each row, or each column. q is a stored weight, and w the original. Quantizers clip
/// on purpose, so k is w clipped to the range that its group kept, and the error e is q - k.
struct Sums {
  explicit Sums(Index count = 0);

  /// q² and w²
  Values stored, original;
  /// q·w and w², in which the ends of a group's range count for little: they may be clipped.
  Values product, inner;
  /// e², k² and e·k
  Values error, kept, drift;
  /// What rounding to nearest would leave of e².
  Values noise;

  /// The factor of w that comes nearest to q, or 1 where w is 0.
  Values factors() const;
  /// The same for k.
  Values gains() const;
};

struct Measurement {
  Sums rows;
  Sums cols;
  /// For each row: the sum of e.
  Values offsets;
  /// For each row: the most that a short run's e² is of its noise, among the runs whose error is
  /// also a good part of their values.
  Values worst_runs;
  /// The same, among the runs that repeat one value.
  Values worst_flat_runs;
  /// For each row: the least that any short run's e² is of its noise.
  Values best_runs;
  /// For each row: the noise of its coarsest group, as a multiple of its mean noise.
  Values peaks;
  /// The part of all e² that a gain for each short run would remove.
  double error_of_gains = 0;
  /// These are left out of the sums.
  std::vector<Index> rows_not_finite;
  bool original_is_finite = true;

  /// Root mean squares, as shares of the original's.
  double error() const;
  double explained() const;
  /// Of the whole matrix, as Sums has them.
  double factor() const;
  double gain() const;
  /// The mean error, in steps.
  double offset() const;
};

double total(const Values& sums);

Measurement measure(const Matrix& stored, const Matrix& original, const Precision& precision);

}  // namespace qc::compare
