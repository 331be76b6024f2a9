#include "references/formats/weight_matrix.hpp"

namespace qc {
namespace {

class FloatWeights final : public WeightMatrix {
 public:
  explicit FloatWeights(Tensor tensor)
      : WeightMatrix(tensor.shape().at(0), tensor.shape().at(1)), tensor_(std::move(tensor)) {}

  void dequantize_row(Index row, std::span<double> values) const override {
    for (Index col = 0; col < cols(); ++col) values[col] = tensor_.at(row * cols() + col);
  }

 private:
  Tensor tensor_;
};

}  // namespace

Grid<double> WeightMatrix::dequantize() const {
  Grid<double> values(rows_, cols_);
  for (Index row = 0; row < rows_; ++row) dequantize_row(row, values.row(row));
  return values;
}

SharedWeights float_weights(Tensor tensor) {
  return std::make_shared<FloatWeights>(std::move(tensor));
}

}  // namespace qc
