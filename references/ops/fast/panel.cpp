#include "references/ops/fast/panel.hpp"

#include <algorithm>
#include <type_traits>

#include "references/ops/fast/coded_rows.hpp"

namespace qc {

std::vector<Stretch> stretches_of(Index cols, Index slice_width) {
  std::vector<Stretch> stretches;
  for (Index first = 0; first < cols; first = stretches.back().cols.end()) {
    const Index count = std::min({kStretchCols, slice_width - first % slice_width, cols - first});
    stretches.push_back({{first, count}, first / slice_width});
  }
  return stretches;
}

std::vector<Range> batches_of(Index rows) {
  std::vector<Range> batches(ceil_div(rows, kBatchRows));
  for (Index first = 0, left = std::ssize(batches); Range& batch : batches) {
    batch = {first, (rows - first) / left--};
    first = batch.end();
  }
  return batches;
}

Panel::Panel(const WeightBlock& weights)
    : weights_(weights),
      group_size_(weights.matrix->coded_group_size()),
      whole_(group_size_ == 0 ? kPanelRows : 0, weights.matrix->cols()),
      tile_(kTileRows, kStretchCols) {}

bool Panel::advance() {
  outputs_ = {outputs_.end(), std::min(kPanelRows, weights_.rows.count - outputs_.end())};
  for (Index row = 0; row < outputs_.count; ++row) {
    if (group_size_ != 0) {
      weights_.matrix->read_coded(first_row() + row, coded_[row]);
    } else {
      weights_.matrix->dequantize_row(first_row() + row, std::span(whole_.row(row), whole_.cols));
    }
  }
  return outputs_.count > 0;
}

void Panel::for_each_tile(std::span<const Stretch> stretches,
                          const std::function<void(const Tile&)>& use) const {
  for (Index number = 0; const Stretch& stretch : stretches) {
    const StridedRows<double> weights = tile_.part({0, kTileRows}, {0, stretch.cols.count});
    for (Index first = 0; first < outputs_.count; first += kTileRows) {
      const Index held = std::min(kTileRows, outputs_.count - first);
      write({first, held}, stretch.cols, weights);
      for (Index row = held; row < kTileRows; ++row) std::fill_n(weights.row(row), weights.cols, 0);
      weights.pad();
      use({number, stretch, first, weights});
    }
    ++number;
  }
}

Grid<double> Panel::dequantized() const {
  Grid<double> all(outputs_.count, weights_.cols.count);
  write({0, all.rows()}, {0, all.cols()}, {all.cells().data(), all.rows(), all.cols(), all.cols()});
  return all;
}

void Panel::write(Range rows, Range cols, const StridedRows<double>& target) const {
  cols.first += weights_.cols.first;
  if (group_size_ == 0) {
    for (Index row = 0; row < rows.count; ++row)
      std::copy_n(whole_.row(rows.first + row) + cols.first, cols.count, target.row(row));
    return;
  }
  // Where rows are stored one after another, the same columns of the next panel lie this far on.
  const bool stored = coded_[0].gathered.empty() && coded_[1].gathered.empty() &&
                      outputs_.end() + kPanelRows <= weights_.rows.count;
  const Index ahead = stored ? kPanelRows * (coded_[1].levels - coded_[0].levels) : 0;
  dequantize(std::span(coded_).subspan(rows.first, rows.count), group_size_, cols, ahead, target);
}

void PanelSums::clear() {
  std::fill_n(sums_.first, sums_.rows * sums_.stride, 0.0);
}

template <class Cell>
ValueProduct::ValueProduct(const Batch<Cell>& x, Index slice_width)
    : stretches_(stretches_of(std::ssize(x.front()), slice_width)),
      sums_(ceil_div(std::ssize(x.front()), slice_width), std::ssize(x)) {
  for (const Stretch& stretch : stretches_)
    inputs_.emplace_back(std::ssize(x), stretch.cols.count).pad();
  for (Index row = 0; const std::span<const Cell> cells : x) {
    for (Index number = 0; const auto& [cols, slice] : stretches_) {
      const std::span<const Cell> some = cells.subspan(cols.first, cols.count);
      if constexpr (std::is_same_v<Cell, double>) {
        std::ranges::copy(some, inputs_[number++].row(row));
      } else {
        std::ranges::transform(some, inputs_[number++].row(row), &Estimate::value);
      }
    }
    ++row;
  }
}

template ValueProduct::ValueProduct(const Batch<double>&, Index);
template ValueProduct::ValueProduct(const Batch<Estimate>&, Index);

const PanelSums& ValueProduct::times(const Panel& panel,
                                     const std::function<void(const Tile&)>& also) {
  sums_.clear();
  panel.for_each_tile(stretches_, [&](const Tile& tile) {
    add_dot_products(inputs_[tile.number], tile.weights, sums_.of(tile));
    if (also) also(tile);
  });
  return sums_;
}

}  // namespace qc
