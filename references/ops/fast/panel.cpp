#include "references/ops/fast/panel.hpp"

#include <algorithm>

namespace qc {
namespace {

/// How many groups there are, up to the last that has a column of the block.
Index groups_to_end_of(const WeightBlock& weights, Index group_size) {
  if (group_size != 0) return ceil_div(weights.cols.end(), group_size);
  Index groups = 0;
  for (Index col = weights.cols.first; col < weights.cols.end(); ++col)
    groups = std::max(groups, weights.matrix->group_of(col) + 1);
  return groups;
}

}  // namespace

std::vector<Stretch> stretches_of(Index cols, Index slice_width) {
  std::vector<Stretch> stretches;
  for (Index first = 0; first < cols; first = stretches.back().cols.end()) {
    const Index count = std::min({kStretchCols, slice_width - first % slice_width, cols - first});
    stretches.push_back({{first, count}, first / slice_width});
  }
  return stretches;
}

Panel::Panel(const WeightBlock& weights)
    : weights_(weights),
      group_size_(weights.matrix->coded_group_size()),
      integer_bits_(weights.matrix->group_at(weights.rows.first, 0).integer_bits),
      scales_(integer_bits_ == 0 ? 0 : groups_to_end_of(weights, group_size_), kPanelRows),
      zero_points_(scales_.rows, kPanelRows),
      whole_(group_size_ == 0 ? kTileRows : 0, weights.matrix->cols()),
      tile_(kTileRows, kStretchCols) {}

bool Panel::advance() {
  outputs_ = {outputs_.end(), std::min(kPanelRows, weights_.rows.count - outputs_.end())};
  if (outputs_.count == 0) return false;
  has_packed_codes_ = group_size_ != 0 && integer_bits_ != 0;
  for (Index row = 0; group_size_ != 0 && row < outputs_.count; ++row) {
    weights_.matrix->read_coded(first_row() + row, coded_[row]);
    has_packed_codes_ &=
        coded_[row].type == coded_[0].type && coded_[row].type != CodedRow::Levels::kFloats;
  }
  read_groups();
  return true;
}

void Panel::read_groups() {
  for (Index group = 0; group < scales_.rows; ++group) {
    double* scales = scales_.row(group);
    double* zero_points = zero_points_.row(group);
    for (Index row = 0; row < outputs_.count; ++row) {
      const WeightMatrix::Group read =
          group_size_ != 0
              ? WeightMatrix::Group{coded_[row].scales[group], coded_[row].zero_points[group]}
              : weights_.matrix->group_at(first_row() + row, group);
      scales[row] = read.scale;
      zero_points[row] = read.zero_point;
    }
    std::fill(scales + outputs_.count, scales + kPanelRows, 0.0);
    std::fill(zero_points + outputs_.count, zero_points + kPanelRows, 0.0);
  }
}

void Panel::for_each_tile(std::span<const Stretch> stretches, Form form,
                          const std::function<void(const Tile&)>& use) const {
  const bool tables_repay = form == Form::kCodedIfFourBits && has_packed_codes_ &&
                            integer_bits_ <= 4 && group_size_ % kTableSize == 0;
  for (Index first = 0; first < outputs_.count; first += kTileRows) {
    const Range rows{first, std::min(kTileRows, outputs_.count - first)};
    read_whole(rows);
    for (Index number = 0; const Stretch& stretch : stretches) {
      const Range cols = stretch.cols;
      if (tables_repay && rows.count == kTileRows && cols.count % kTableSize == 0 &&
          (weights_.cols.first + cols.first) % kTableSize == 0) {
        use({number++, stretch, first, coded(rows, cols)});
        continue;
      }
      const StridedRows<double> weights = tile_.part({0, kTileRows}, {0, cols.count});
      write(rows, cols, weights);
      for (Index row = rows.count; row < kTileRows; ++row)
        std::fill_n(weights.row(row), cols.count, 0);
      weights.pad();
      use({number++, stretch, first, weights});
    }
  }
}

Grid<double> Panel::dequantized() const {
  Grid<double> all(outputs_.count, weights_.cols.count);
  for (Index row = 0; row < all.rows(); ++row) {
    read_whole({row, 1});
    write({row, 1}, {0, all.cols()}, {&all(row, 0), 1, all.cols(), all.cols()});
  }
  return all;
}

CodedBlock Panel::coded(Range cols) const {
  return coded({0, outputs_.count}, cols);
}

CodedBlock Panel::coded(Range rows, Range cols) const {
  const bool stored = coded_[0].gathered.empty() && coded_[1].gathered.empty() &&
                      outputs_.end() + kPanelRows <= weights_.rows.count;
  return {std::span(coded_).subspan(rows.first, rows.count),
          group_size_,
          {weights_.cols.first + cols.first, cols.count},
          stored ? kPanelRows * (coded_[1].levels - coded_[0].levels) : 0};
}

void Panel::read_whole(Range rows) const {
  for (Index row = 0; group_size_ == 0 && row < rows.count; ++row) {
    weights_.matrix->dequantize_row(first_row() + rows.first + row,
                                    std::span(whole_.row(row), whole_.cols));
  }
}

void Panel::write(Range rows, Range cols, const StridedRows<double>& target) const {
  if (group_size_ != 0) return dequantize(coded(rows, cols), target);
  for (Index row = 0; row < rows.count; ++row)
    std::copy_n(whole_.row(row) + weights_.cols.first + cols.first, cols.count, target.row(row));
}

void PanelSums::clear() {
  std::fill_n(sums_.first, sums_.rows * sums_.stride, 0.0);
}

}  // namespace qc
