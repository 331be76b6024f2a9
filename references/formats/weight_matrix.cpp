#include "references/formats/weight_matrix.hpp"

#include <bit>
#include <cstdint>
#include <cstring>

namespace qc {
namespace {

/// Reads elements that lie `stride` apart.
template <class Stored, class Decode>
void read_elements(const Tensor& tensor, Index first, Index stride, std::span<double> values,
                   const Decode& decode) {
  const std::byte* source = tensor.data();
  for (Index position = first; double& value : values) {
    Stored element;
    std::memcpy(&element, source + position * sizeof element, sizeof element);
    value = decode(element);
    position += stride;
  }
}

const std::vector<float>& float16_values() {
  static const std::vector<float> table = [] {
    std::vector<float> values(1U << 16);
    for (std::uint32_t code = 0; float& value : values)
      value = static_cast<float>(kFloat16.decode(code++));
    return values;
  }();
  return table;
}

class FloatWeights final : public WeightMatrix {
 public:
  FloatWeights(Tensor tensor, bool transposed)
      : WeightMatrix(tensor.shape().at(transposed ? 1 : 0), tensor.shape().at(transposed ? 0 : 1)),
        tensor_(std::move(tensor)),
        row_stride_(transposed ? 1 : cols()),
        col_stride_(transposed ? rows() : 1) {}

  void dequantize_row(Index row, std::span<double> values) const override {
    const Index first = row * row_stride_;
    if (tensor_.dtype() == DType::kBF16) {
      read_elements<std::uint16_t>(tensor_, first, col_stride_, values, [](std::uint32_t code) {
        return std::bit_cast<float>(code << 16);
      });
    } else if (tensor_.dtype() == DType::kF16) {
      const float* table = float16_values().data();
      read_elements<std::uint16_t>(tensor_, first, col_stride_, values,
                                   [table](std::uint16_t code) { return table[code]; });
    } else {
      for (Index col = 0; col < cols(); ++col) values[col] = tensor_.at(first + col * col_stride_);
    }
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
  double integer_step(Index row, Index group) const override {
    return whole_->integer_step(first_ + row * step_, group);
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
