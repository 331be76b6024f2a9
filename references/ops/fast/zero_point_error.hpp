#pragma once

#include <span>
#include <vector>

#include "references/ops/fast/panel.hpp"

namespace qc {

/// What a product with integer codes loses where it does not subtract each zero point exactly.
///
/// Any kernel may compute s·(Σaq − z·Σa) in each group, and so round at the size of the codes. The
/// offset form computes s·Σa(C + q) − s·C·Σa, and rounds at the size of C. A zero point that is a
/// rounded float is off alike for every weight of its group.
class ZeroPointError {
 public:
  static bool arises_in(const WeightBlock& weights) { return bits_of(weights) != 0; }
  ZeroPointError(const Batch<Estimate>& x, Index slice_width, const WeightBlock& weights,
                 const Panel& panel, DType dtype, const Numerics& numerics);

  void read_groups(const Panel& panel);
  /// Adds the error to the slices of one row of the batch, for the panel last read.
  void add_to(std::span<EstimateRun> slices, Index row) const;

 private:
  static Index bits_of(const WeightBlock& weights) {
    return weights.matrix->group_at(weights.rows.first, 0).integer_bits;
  }

  /// The error of one group within one slice, for a scale of 1.
  struct Term {
    Index slice;
    Index group;
    double worst;
    double variance;
  };

  /// For each row of the batch.
  std::vector<std::vector<Term>> terms_;
  /// [groups, rows of the panel]
  Grid<double> scales_;
};

}  // namespace qc
