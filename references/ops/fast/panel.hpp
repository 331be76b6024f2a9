// A product is computed a panel at a time: a few rows of weights. Each tile of a panel is read
// once, and stays in the first-level cache while a batch of activations meets it.
#pragma once

#include <array>
#include <functional>
#include <variant>
#include <vector>

#include "references/bounds/estimate_run.hpp"
#include "references/ops/fast/coded_rows.hpp"
#include "references/ops/linear.hpp"

namespace qc {

inline constexpr Index kPanelRows = kRunLength;
/// The most columns of a stretch, and so of a tile.
inline constexpr Index kStretchCols = 256;

/// Columns that are multiplied in one go, and the slice of K that they are in.
struct Stretch {
  Range cols;
  Index slice;
};

std::vector<Stretch> stretches_of(Index cols, Index slice_width);

/// For WorkGrid::cost. Dequantizing a weight costs as much as a few multiply-adds.
inline Index cost_of_product(Index x_rows, Index weights) {
  return (x_rows + 4) * weights;
}

/// The values that a code of four bits can take. A group of them has no more weights than that, so
/// what is worked out for each can be looked up.
inline constexpr Index kTableSize = 16;

/// Dequantized and padded weights, which are zero past the last output; or codes of up to four
/// bits, whose groups and columns come in multiples of kTableSize.
using TileWeights = std::variant<StridedRows<double>, CodedBlock>;

/// kTileRows rows of a panel in one stretch.
struct Tile {
  /// The stretch's place among them.
  Index number;
  Stretch stretch;
  Index first_row;
  TileWeights weights;
};

class Panel {
 public:
  explicit Panel(const WeightBlock& weights);

  /// Reads the next rows of the block, if there are any.
  bool advance();

  /// The rows of the block that are held, which are columns of the product.
  Range outputs() const { return outputs_; }

  enum class Form { kDequantized, kCodedIfFourBits };
  void for_each_tile(std::span<const Stretch> stretches, Form form,
                     const std::function<void(const Tile&)>& use) const;
  /// All the weights that are held: [outputs, columns of the block].
  Grid<double> dequantized() const;

  /// The bits of the weights' unsigned integer codes, or 0 if they have none.
  Index integer_bits() const { return integer_bits_; }
  /// With integer codes, the groups up to the last that has a column of the block.
  Index groups() const { return scales_.rows; }
  /// With integer codes, one for each of kPanelRows rows. They are zero past the last output.
  const double* scales(Index group) const { return scales_.row(group); }
  const double* zero_points(Index group) const { return zero_points_.row(group); }
  /// The columns of the matrix in each group, or 0 if only group_of() knows them.
  Index group_size() const { return group_size_; }

  /// Whether the rows that are held have integer codes, and store them alike.
  bool has_packed_codes() const { return has_packed_codes_; }
  /// Some columns of the block, where there is a group_size().
  CodedBlock coded(Range cols) const;

 private:
  Index first_row() const { return weights_.rows.first + outputs_.first; }
  void read_groups();
  CodedBlock coded(Range rows, Range cols) const;
  void read_whole(Range rows) const;
  /// Where there is no group_size(), `rows` must be those last read whole.
  void write(Range rows, Range cols, const StridedRows<double>& target) const;

  WeightBlock weights_;
  Index group_size_;
  Index integer_bits_;
  std::array<CodedRow, kPanelRows> coded_;
  bool has_packed_codes_ = false;
  /// [groups, kPanelRows]
  AlignedRows<double> scales_;
  AlignedRows<double> zero_points_;
  /// Rows that have no coded form are dequantized whole, as many as a tile has.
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
  StridedRows<double> of(Index slice, Range outputs) const {
    return sums_.part({slice * rows_, rows_}, outputs);
  }
  StridedRows<double> of(const Tile& tile) const {
    return of(tile.stretch.slice, {tile.first_row, kTileRows});
  }

 private:
  Index rows_;
  AlignedRows<double> sums_;
};

}  // namespace qc
