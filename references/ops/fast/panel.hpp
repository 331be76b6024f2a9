// A product is computed a panel at a time: a few rows of weights. Each tile of a panel is
// dequantized once, and stays in the first-level cache while the values and their errors use it.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "references/bounds/estimate_run.hpp"
#include "references/ops/fast/dot_products.hpp"
#include "references/ops/linear.hpp"

namespace qc {

inline constexpr Index kPanelRows = kRunLength;
/// The most columns of a stretch, and so of a tile.
inline constexpr Index kStretchCols = 256;
/// The most rows of activations that meet one panel. More would not stay in cache beside it.
inline constexpr Index kBatchRows = 64;

/// Up to kBatchRows rows of activations, of doubles or of Estimates, wherever they lie.
template <class Cell>
using Batch = std::vector<std::span<const Cell>>;

template <class Cell>
Batch<Cell> batch_of(const Grid<Cell>& x, Range rows) {
  Batch<Cell> batch;
  for (Index row = rows.first; row < rows.end(); ++row) batch.push_back(x.row(row));
  return batch;
}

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

/// The weights of kTileRows rows of a panel in one stretch. They are zero past the last output.
struct Tile {
  /// The stretch's place among them.
  Index number;
  Stretch stretch;
  Index first_row;
  StridedRows<double> weights;
};

class Panel {
 public:
  explicit Panel(const WeightBlock& weights);

  /// Reads the next rows of the block, if there are any.
  bool advance();

  /// The rows of the block that are held, which are columns of the product.
  Range outputs() const { return outputs_; }
  void for_each_tile(std::span<const Stretch> stretches,
                     const std::function<void(const Tile&)>& use) const;
  /// All the weights that are held: [outputs, columns of the block].
  Grid<double> dequantized() const;

  /// The columns of the matrix in each group, or 0 if only group_of() knows them.
  Index group_size() const { return group_size_; }
  double scale(Index row, Index group) const {
    return group_size_ != 0 ? coded_[row].scales[group]
                            : weights_.matrix->group_at(first_row() + row, group).scale;
  }

 private:
  Index first_row() const { return weights_.rows.first + outputs_.first; }
  void write(Range rows, Range cols, const StridedRows<double>& target) const;

  WeightBlock weights_;
  Index group_size_;
  std::array<CodedRow, kPanelRows> coded_;
  /// Rows that have no coded form are dequantized whole.
  AlignedRows<double> whole_;
  AlignedRows<double> tile_;
  Range outputs_;
};

/// For each slice of K and each row of activations, a sum for each row of a panel.
class PanelSums {
 public:
  PanelSums(Index slices, Index rows) : rows_(rows), sums_(slices * rows, kPanelRows) {}

  void clear();
  double* at(Index slice, Index row) const { return sums_.row(slice * rows_ + row); }
  StridedRows<double> of(const Tile& tile) const {
    return sums_.part({tile.stretch.slice * rows_, rows_}, {tile.first_row, kTileRows});
  }

 private:
  Index rows_;
  AlignedRows<double> sums_;
};

/// A batch of activations times one panel after another, in float64.
class ValueProduct {
 public:
  template <class Cell>
  ValueProduct(const Batch<Cell>& x, Index slice_width);

  Index rows() const { return inputs_.front().rows; }
  /// Shows each tile to `also`, if there is one, while it is in cache.
  const PanelSums& times(const Panel& panel, const std::function<void(const Tile&)>& also = {});

 private:
  std::vector<Stretch> stretches_;
  std::vector<AlignedRows<double>> inputs_;
  PanelSums sums_;
};

}  // namespace qc
