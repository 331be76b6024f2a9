#pragma once

#include <span>
#include <vector>

#include "references/ops/fast/input_rows.hpp"
#include "references/ops/fast/panel.hpp"

namespace qc {

/// What a product with integer codes loses where it does not subtract each zero point exactly.
///
/// Any kernel may compute s·(Σaq − z·Σa) in each group, and so round at the size of the codes. The
/// offset form computes s·Σa(C + q) − s·C·Σa, and rounds at the size of C. A zero point that is a
/// rounded float is off alike for every weight of its group.
class ZeroPointError {
 public:
  /// For a panel of these weights that has integer codes. It must outlive this.
  ZeroPointError(const Batch& x, Index slice_width, const WeightBlock& weights, const Panel& panel,
                 DType dtype, const Numerics& numerics);

  /// Adds the error to the slices of one row of the batch, for the rows that the panel now holds.
  void add_to(std::span<EstimateRun> slices, Index row) const;

 private:
  /// The error of one group within one slice, for a scale of 1.
  struct Term {
    Index slice;
    Index group;
    double worst;
    double variance;
  };

  /// For each row of the batch.
  std::vector<std::vector<Term>> terms_;
  const Panel& panel_;
};

}  // namespace qc
