#include "generators/model/linear_share.hpp"

#include <algorithm>

namespace qc {

LinearShare::LinearShare(ModuleKind kind, const ModuleWeights& weights, Index rank, Index ranks) {
  const auto share_of = [&](Range whole, bool split) {
    return split ? Range{whole.first + rank * whole.count / ranks, whole.count / ranks} : whole;
  };
  const Index parts = kind == ModuleKind::kQkv ? 3 : 1;
  const bool splits_outputs = kind == ModuleKind::kColumn || kind == ModuleKind::kQkv;
  for (Linear layer : weights) {
    if (kind == ModuleKind::kRow && rank != 0) layer.bias.clear();
    const Index rows = layer.weights->rows() / parts;
    for (Index part = 0; part < parts; ++part) {
      blocks_.push_back({layer, share_of({part * rows, rows}, splits_outputs),
                         share_of({0, layer.weights->cols()}, kind == ModuleKind::kRow)});
    }
  }
}

Tensor LinearShare::input_from(const Tensor& whole) const {
  const Range cols = blocks_.front().cols;
  return Tensor::generate(whole.dtype(), {whole.shape()[0], cols.count}, [&](Index position) {
    return whole.at(position / cols.count * whole.shape()[1] + cols.first + position % cols.count);
  });
}

Estimates LinearShare::output_for(const Tensor& input, const Numerics& numerics) const {
  const Estimates x = exactly(input.to_grid());
  Estimates output(x.rows(), outputs());
  for (Index first = 0; const Block& block : blocks_) {
    const Estimates part = linear(x, block.layer, block.rows, block.cols, input.dtype(), numerics);
    for (Index row = 0; row < x.rows(); ++row)
      std::ranges::copy(part.row(row), output.row(row).begin() + first);
    first += block.rows.count;
  }
  return output;
}

Index LinearShare::outputs() const {
  Index width = 0;
  for (const Block& block : blocks_) width += block.rows.count;
  return width;
}

}  // namespace qc
