#pragma once

#include <memory>
#include <span>
#include <vector>

#include "references/base/grid.hpp"
#include "references/base/tensor.hpp"

namespace qc {

/// A row of weights that is not yet dequantized: each is scale * (level - zero point).
struct CodedRow {
  /// Unsigned integers of four bits, the low ones first, or of eight; or float32.
  enum class Levels { kNibbles, kBytes, kFloats };

  Levels type = Levels::kFloats;
  const std::byte* levels = nullptr;
  /// One for each group.
  std::vector<double> scales;
  std::vector<double> zero_points;
  /// Holds the levels, where the matrix does not store them side by side.
  std::vector<std::byte> gathered;
};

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

  /// The columns in each group of a CodedRow, or 0 if the rows do not have that form.
  virtual Index coded_group_size() const { return 0; }
  /// A product dequantizes such a row piece by piece, which keeps it in the first-level cache.
  virtual void read_coded(Index /*row*/, CodedRow& /*coded*/) const {}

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
