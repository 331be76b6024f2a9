#include "suites/common/misread_weights.hpp"

#include <algorithm>
#include <memory>

namespace qc {
namespace {

constexpr Index kMostFusedWeights = Index{1} << 23;

class MisreadWeights final : public WeightMatrix {
 public:
  MisreadWeights(SharedWeights right, std::function<void(StoredRow&)> misread)
      : WeightMatrix(right->rows(), right->cols()),
        right_(std::move(right)),
        misread_(std::move(misread)) {}

  void dequantize_row(Index row, std::span<double> values) const override {
    StoredRow stored(*right_, row);
    misread_(stored);
    stored.write_weights(values);
  }
  Index group_of(Index col) const override { return right_->group_of(col); }
  Group group_at(Index row, Index group) const override { return right_->group_at(row, group); }

 private:
  SharedWeights right_;
  std::function<void(StoredRow&)> misread_;
};

}  // namespace

StoredRow::StoredRow(const WeightMatrix& whole, Index row)
    : matrix(&whole),
      logical(quantized_of(whole)),
      index(row),
      codes(whole.cols()),
      zeros(whole.cols()),
      scales(whole.cols(), 1) {
  if (logical == nullptr) whole.dequantize_row(row, codes);
  for (Index col = 0; col < size(); ++col) {
    if (logical != nullptr) {
      codes[col] = logical->levels(row, col);
      zeros[col] = logical->zero_at(row, col);
      scales[col] = logical->scales(logical->block_of(row), logical->group_map[col]);
    } else if (const auto [step, zero, bits] = whole.group_at(row, whole.group_of(col));
               bits != 0 && step != 0) {
      codes[col] /= step;
      scales[col] = step;
    }
  }
}

void StoredRow::write_weights(std::span<double> weights) const {
  for (Index col = 0; col < size(); ++col) weights[col] = scales[col] * (codes[col] - zeros[col]);
}

const QuantizedMatrix* quantized_of(const WeightMatrix& matrix) {
  return dynamic_cast<const QuantizedMatrix*>(&matrix);
}

SharedWeights WeightMistake::applied_to(SharedWeights weights) const {
  if (!applies(*weights)) return weights;
  return std::make_shared<MisreadWeights>(std::move(weights), misread);
}

std::shared_ptr<QuantizedMatrix> fused(const std::vector<SharedWeights>& parts) {
  const QuantizedMatrix* first = quantized_of(*parts.front());
  Index rows = 0;
  for (const SharedWeights& part : parts) {
    const QuantizedMatrix* logical = quantized_of(*part);
    if (logical == nullptr || logical->scheme != first->scheme ||
        logical->group_map != first->group_map)
      return nullptr;
    rows += part->rows();
  }
  if (rows * first->cols() > kMostFusedWeights) return nullptr;

  Scheme scheme = first->scheme;
  scheme.weights.block_rows = 1;
  auto whole = std::make_shared<QuantizedMatrix>(scheme, rows, first->cols());
  whole->group_map = first->group_map;
  whole->float_codes = first->float_codes;
  for (Index target = 0; const SharedWeights& part : parts) {
    const QuantizedMatrix& logical = *quantized_of(*part);
    for (Index row = 0; row < logical.rows(); ++row, ++target) {
      for (Index col = 0; col < logical.cols(); ++col)
        whole->levels.set(target, col, logical.levels(row, col));
      std::ranges::copy(logical.scales.row(logical.block_of(row)),
                        whole->scales.row(target).begin());
      std::ranges::copy(logical.zeros.row(logical.block_of(row)), whole->zeros.row(target).begin());
    }
  }
  return whole;
}

}  // namespace qc
