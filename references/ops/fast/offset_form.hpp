#pragma once

#include <span>
#include <vector>

#include "references/ops/fast/panel.hpp"

namespace qc {

/// The offset form computes s·Σa(C + q) − s·C·Σa in each group, and so rounds at the size of C.
class OffsetFormError {
 public:
  OffsetFormError(const Estimates& x, Range rows, Index slice_width, const WeightBlock& weights,
                  DType dtype, const Numerics& numerics);

  void read_steps(const Panel& panel);
  /// Adds the error to the slices of one row of the batch, for the panel last read.
  void add_to(std::span<EstimateRun> slices, Index row) const;

 private:
  /// The error of one group within one slice, for a step of 1.
  struct Term {
    Index slice;
    Index group;
    double worst;
    double variance;
  };

  WeightBlock weights_;
  /// For each row of the batch.
  std::vector<std::vector<Term>> terms_;
  /// [groups, rows of the panel]
  Grid<double> steps_;
};

}  // namespace qc
