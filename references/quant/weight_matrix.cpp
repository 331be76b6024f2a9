#include "references/quant/weight_matrix.hpp"

namespace qc {
namespace {

class FloatWeights final : public WeightMatrix {
 public:
  FloatWeights(Tensor tensor, bool transposed)
      : WeightMatrix(tensor.shape().at(transposed ? 1 : 0), tensor.shape().at(transposed ? 0 : 1)),
        tensor_(std::move(tensor)),
        row_stride_(transposed ? 1 : cols()),
        col_stride_(transposed ? rows() : 1) {}

  void dequantize_row(Index row, std::span<double> values) const override {
    tensor_.read(row * row_stride_, col_stride_, values);
  }

 private:
  Tensor tensor_;
  Index row_stride_;
  Index col_stride_;
};

class SomeRows final : public WeightMatrix {
 public:
  SomeRows(SharedWeights whole, Range some, Index step)
      : WeightMatrix(some.count, whole->cols()),
        whole_(std::move(whole)),
        first_(some.first),
        step_(step) {}

  void dequantize_row(Index row, std::span<double> values) const override {
    whole_->dequantize_row(first_ + row * step_, values);
  }
  Index group_of(Index col) const override { return whole_->group_of(col); }
  Group group_at(Index row, Index group) const override {
    return whole_->group_at(first_ + row * step_, group);
  }
  Index coded_group_size() const override { return whole_->coded_group_size(); }
  void read_coded(Index row, CodedRow& coded) const override {
    whole_->read_coded(first_ + row * step_, coded);
  }

 private:
  SharedWeights whole_;
  Index first_;
  Index step_;
};

}  // namespace

Grid<double> WeightMatrix::dequantize() const {
  Grid<double> values(rows_, cols_);
  for (Index row = 0; row < rows_; ++row) dequantize_row(row, values.row(row));
  return values;
}

SharedWeights float_weights(Tensor tensor) {
  return std::make_shared<FloatWeights>(std::move(tensor), false);
}

SharedWeights transposed_float_weights(Tensor tensor) {
  return std::make_shared<FloatWeights>(std::move(tensor), true);
}

SharedWeights some_rows(SharedWeights whole, Range rows, Index step) {
  return std::make_shared<SomeRows>(std::move(whole), rows, step);
}

}  // namespace qc
