#pragma once

#include "generators/model/model.hpp"
#include "references/ops/linear.hpp"

namespace qc {

/// What one tensor-parallel rank holds of a linear module.
class LinearShare {
 public:
  LinearShare(ModuleKind kind, const ModuleWeights& weights, Index rank = 0, Index ranks = 1);

  /// The columns of the whole module's input that this rank reads.
  Tensor input_from(const Tensor& whole) const;
  /// The outputs of its blocks of weights, side by side. Where the inputs are split, only the first
  /// rank adds the bias.
  Estimates output_for(const Tensor& input, const Numerics& numerics) const;

  Index outputs() const;

 private:
  struct Block {
    Linear layer;
    Range rows;
    Range cols;
  };
  std::vector<Block> blocks_;
};

}  // namespace qc
