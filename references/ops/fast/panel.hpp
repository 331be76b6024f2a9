// A product is computed a panel at a time: a few dequantized rows of weights, which stay in cache.
#pragma once

#include <vector>

#include "references/bounds/estimate_run.hpp"
#include "references/ops/fast/dot_products.hpp"
#include "references/ops/linear.hpp"

namespace qc {

inline constexpr Index kPanelRows = kRunLength;
/// The most columns of a stretch. That much of a tile of weights stays in the first-level cache.
inline constexpr Index kStretchCols = 256;
/// The most rows of activations that meet one panel. More would not stay in cache beside it.
inline constexpr Index kBatchRows = 64;

/// Columns that are multiplied in one go, and the slice of K that they are in.
struct Stretch {
  Range cols;
  Index slice;
};

std::vector<Stretch> stretches_of(Index cols, Index slice_width);

/// `rows` rows, in batches of about equal size.
std::vector<Range> batches_of(Index rows);

/// For WorkGrid::cost. Dequantizing a weight costs as much as a few multiply-adds.
inline Index cost_of_product(Index x_rows, Index weights) {
  return (x_rows + 4) * weights;
}

class Panel {
 public:
  explicit Panel(const WeightBlock& weights)
      : weights_(weights), rows_(kPanelRows, weights.matrix->cols()) {}

  /// Dequantizes the next rows of the block, if there are any.
  bool advance();

  /// The rows of the block that are held, which are columns of the product.
  Range outputs() const { return outputs_; }
  /// The tile that starts at a row of the panel. It is zero past the last output.
  StridedRows<double> tile(Index first_row, Range cols) const {
    return rows_.part({first_row, kTileRows}, {weights_.cols.first + cols.first, cols.count});
  }

 private:
  WeightBlock weights_;
  AlignedRows<double> rows_;
  Range outputs_;
};

/// For each slice of K and each row of activations, a sum for each row of a panel.
class PanelSums {
 public:
  PanelSums(Index slices, Index rows) : rows_(rows), sums_(slices * rows, kPanelRows) {}

  void clear();
  double* at(Index slice, Index row) const { return sums_.row(slice * rows_ + row); }
  StridedRows<double> of_tile(Index slice, Index first_row) const {
    return sums_.part({slice * rows_, rows_}, {first_row, kTileRows});
  }

 private:
  Index rows_;
  AlignedRows<double> sums_;
};

/// A batch of activations times one panel after another, in float64.
class ValueProduct {
 public:
  /// For rows of doubles, or of Estimates.
  template <class Cell>
  ValueProduct(const Grid<Cell>& x, Range rows, Index slice_width);

  const PanelSums& times(const Panel& panel);

 private:
  std::vector<Stretch> stretches_;
  std::vector<AlignedRows<double>> inputs_;
  PanelSums sums_;
};

}  // namespace qc
