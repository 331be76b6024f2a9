// A whole MoE block: from hidden states, through its own router, to its output.
#pragma once

#include "references/ops/moe.hpp"

namespace qc {

/// The block's output [tokens, hidden] in float64, with no bound.
Grid<double> block_values(const MoeBlock& block, const Grid<double>& hidden_states,
                          const Routing& routing);

/// Bounds for an implementation that routes by itself, and may hold each logit, score and weight in
/// the type of the activations. The block has a softmax or sigmoid router, routed experts, and
/// perhaps a shared one with or without a gate.
class BlockReference {
 public:
  BlockReference(const MoeBlock& block, DType dtype, const Numerics& numerics)
      : block_(block), dtype_(dtype), numerics_(numerics), store_(numerics.store(dtype)) {}

  /// For each token, whether every such implementation chooses the reference's experts.
  std::vector<bool> routes_surely(const Grid<double>& hidden_states) const;
  /// For tokens that route surely.
  Estimates forward(const Grid<double>& hidden_states) const;

 private:
  Estimates project(const Linear& layer, const Grid<double>& x) const;
  Estimates logits(const Grid<double>& hidden_states) const;
  bool routes_surely(std::span<const Estimate> logits) const;
  Estimates scaled_sum(std::span<const Expert> experts, const Grid<double>& hidden_states,
                       const Routing& routing, const std::vector<double>& factors) const;
  void add_error_of_weights(const Grid<double>& hidden_states, const Routing& routing,
                            Estimates& sum) const;
  Estimates shared(const Grid<double>& hidden_states) const;

  const MoeBlock& block_;
  DType dtype_;
  Numerics numerics_;
  Rounding store_;
};

}  // namespace qc
