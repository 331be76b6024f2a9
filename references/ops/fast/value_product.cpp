#include "references/ops/fast/value_product.hpp"

#include <algorithm>
#include <utility>

#include "references/ops/fast/code_products.hpp"

namespace qc {

ValueProduct::ValueProduct(Batch x, Index slice_width)
    : x_(std::move(x)),
      stretches_(stretches_of(x_.front().cols, slice_width)),
      sums_(ceil_div(x_.front().cols, slice_width), rows()) {}

const PanelSums& ValueProduct::times(const Panel& panel,
                                     const std::function<void(const Tile&)>& also) {
  sums_.clear();
  if (const InputDigits* digits = digits_for(panel)) {
    add_code_products(*digits, stretches_, panel, sums_);
    if (also) panel.for_each_tile(stretches_, Panel::Form::kCodedIfFourBits, also);
    return sums_;
  }
  if (values_.empty()) align_values();
  panel.for_each_tile(stretches_, Panel::Form::kDequantized, [&](const Tile& tile) {
    add_dot_products(values_[tile.number], std::get<StridedRows<double>>(tile.weights),
                     sums_.of(tile));
    if (also) also(tile);
  });
  return sums_;
}

const InputDigits* ValueProduct::digits_for(const Panel& panel) {
  if (!panel.has_packed_codes()) return nullptr;
  const Grouping grouping{panel.group_size(), panel.coded({}).cols.first};
  const auto is_whole = [](Index cols) { return cols % kCodeStep == 0; };
  if (!is_whole(grouping.size) || !is_whole(grouping.first_col) ||
      !std::ranges::all_of(stretches_, is_whole, [](const Stretch& s) { return s.cols.count; }))
    return nullptr;
  if (!digits_ || digits_->grouping() != grouping) digits_.emplace(x_, stretches_, grouping);
  return digits_->are_finite() ? &*digits_ : nullptr;
}

void ValueProduct::align_values() {
  for (const Stretch& stretch : stretches_) values_.emplace_back(rows(), stretch.cols.count).pad();
  for (Index row = 0; row < rows(); ++row) {
    for (Index number = 0; const auto& [cols, slice] : stretches_)
      std::copy_n(x_[row].value + cols.first, cols.count, values_[number++].row(row));
  }
}

}  // namespace qc
