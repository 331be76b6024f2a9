#include "references/ops/fast/panel.hpp"

#include <algorithm>

namespace qc {
namespace {

double value_of(double cell) {
  return cell;
}

double value_of(const Estimate& cell) {
  return cell.value;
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

std::vector<Range> batches_of(Index rows) {
  std::vector<Range> batches(ceil_div(rows, kBatchRows));
  for (Index first = 0, left = std::ssize(batches); Range& batch : batches) {
    batch = {first, (rows - first) / left--};
    first = batch.end();
  }
  return batches;
}

bool Panel::advance() {
  outputs_ = {outputs_.end(), std::min(kPanelRows, weights_.rows.count - outputs_.end())};
  for (Index row = 0; row < ceil_div(outputs_.count, kTileRows) * kTileRows; ++row) {
    const std::span<double> values(rows_.row(row), rows_.cols);
    if (row < outputs_.count) {
      weights_.matrix->dequantize_row(weights_.rows.first + outputs_.first + row, values);
    } else {
      std::ranges::fill(values, 0);
    }
  }
  return outputs_.count > 0;
}

void PanelSums::clear() {
  std::fill_n(sums_.first, sums_.rows * sums_.stride, 0.0);
}

template <class Cell>
ValueProduct::ValueProduct(const Grid<Cell>& x, Range rows, Index slice_width)
    : stretches_(stretches_of(x.cols(), slice_width)),
      sums_(ceil_div(x.cols(), slice_width), rows.count) {
  for (const auto& [cols, slice] : stretches_) {
    const AlignedRows<double>& inputs = inputs_.emplace_back(rows.count, cols.count);
    for (Index row = 0; row < rows.count; ++row) {
      std::ranges::transform(x.row(rows.first + row).subspan(cols.first, cols.count),
                             inputs.row(row), [](const Cell& cell) { return value_of(cell); });
    }
  }
}

template ValueProduct::ValueProduct(const Grid<double>&, Range, Index);
template ValueProduct::ValueProduct(const Estimates&, Range, Index);

const PanelSums& ValueProduct::times(const Panel& panel) {
  sums_.clear();
  for (std::size_t i = 0; const auto& [cols, slice] : stretches_) {
    for (Index first = 0; first < panel.outputs().count; first += kTileRows)
      add_dot_products(inputs_[i], panel.tile(first, cols), sums_.of_tile(slice, first));
    ++i;
  }
  return sums_;
}

}  // namespace qc
