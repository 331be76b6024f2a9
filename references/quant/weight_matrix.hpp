#pragma once

#include <memory>
#include <span>
#include <vector>

#include "references/base/grid.hpp"
#include "references/base/tensor.hpp"

namespace qc {

/// The exact values of a weight matrix [outputs, inputs], however it is stored. Rows come on
/// demand, so a reference never holds a whole dequantized model.
class WeightMatrix {
 public:
  WeightMatrix(Index rows, Index cols) : rows_(rows), cols_(cols) {}
  virtual ~WeightMatrix() = default;

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }

  /// Writes cols() values.
  virtual void dequantize_row(Index row, std::span<double> values) const = 0;

  /// What the weights of a group share: each is scale * (level - zero_point).
  struct Group {
    double scale = 1;
    double zero_point = 0;
    /// Of unsigned integer codes, and otherwise 0. Kernels treat those in ways that cost precision.
    Index integer_bits = 0;
  };
  virtual Index group_of(Index /*col*/) const { return 0; }
  virtual Group group_at(Index /*row*/, Index /*group*/) const { return {}; }

  Grid<double> dequantize() const;

 private:
  Index rows_;
  Index cols_;
};

using SharedWeights = std::shared_ptr<const WeightMatrix>;

/// A two-dimensional float tensor as a weight matrix.
SharedWeights float_weights(Tensor tensor);
/// The same, for a tensor [inputs, outputs].
SharedWeights transposed_float_weights(Tensor tensor);
/// `rows.count` rows of a matrix, `step` apart.
SharedWeights some_rows(SharedWeights whole, Range rows, Index step);

}  // namespace qc
