// Products with ggml's block-quantized weights. docs/operations/kquant.md derives the bound.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "references/bounds/numerics.hpp"
#include "references/formats/layouts/ggml_blocks.hpp"
#include "references/ops/router.hpp"
#include "references/quant/block_activations.hpp"

namespace qc {

/// One matrix for each expert, all of one type and shape.
using BlockStack = std::vector<SharedBlocks>;

struct BlockExperts {
  BlockStack gate;
  BlockStack up;
  BlockStack down;
};

class KquantReference {
 public:
  /// The formats that activations may take before they meet weights of a type.
  using Formats = std::function<std::vector<BlockActivations>(const BlockType&)>;

  /// `dtype` is that of the activations and the output.
  KquantReference(DType dtype, const Numerics& numerics, Formats formats)
      : dtype_(dtype), numerics_(numerics), formats_(std::move(formats)) {}

  /// x · weightsᵀ: [M, K] to [M, N]. It is rounded to `dtype` if `stored`.
  Estimates matmul(const Estimates& x, const BlockMatrix& weights, bool stored = true) const;
  /// [slots, N], each slot by its expert's matrix. `x` has a row for each token, or for each slot.
  Estimates matmul_id(const Estimates& x, const BlockStack& weights, const Grid<Index>& expert_ids,
                      bool stored = true) const;
  /// silu(gate) * up, rounded to `dtype` if `stored`.
  Estimates activation(const Estimates& gate, const Estimates& up, bool stored) const;
  /// The whole MoE path: [tokens, hidden].
  Estimates experts(const Estimates& x, const BlockExperts& weights, const Routing& routing) const;

 private:
  DType dtype_;
  Numerics numerics_;
  Formats formats_;
};

}  // namespace qc
