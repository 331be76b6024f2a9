#pragma once

#include <span>
#include <vector>

#include "generators/layouts/ggml_blocks.hpp"
#include "references/bounds/estimate.hpp"

namespace qc {

/// A language model that is one quantized feed-forward block and little else. A position's input is
/// its token's embedding plus its own. The logits read the last position's output, plus the mean of
/// all positions', so every row of a prefill bears on every later token.
class SmallModel {
 public:
  static constexpr Index kVocabulary = 128;
  /// Both the hidden and the intermediate size.
  static constexpr Index kWidth = 256;

  SmallModel(const BlockType& gate_up_type, const BlockType& down_type, Random random);

  static std::vector<Index> prompt(Index length);
  /// [tokens.size(), kWidth], for tokens that start at `position`.
  Tensor embed(std::span<const Index> tokens, Index position, DType dtype) const;
  /// [1, kVocabulary], from the block's outputs in all steps so far.
  Estimates logits(const std::vector<Estimates>& outputs) const;

  SharedBlocks gate;
  SharedBlocks up;
  SharedBlocks down;

 private:
  Random random_;
  Grid<double> head_;
};

}  // namespace qc
