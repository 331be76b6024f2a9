#pragma once

#include <string>

#include "generators/layouts/ggml_blocks.hpp"
#include "generators/space/params.hpp"
#include "references/base/lookup.hpp"
#include "references/ops/kquant.hpp"

namespace qc {

enum class InputKind {
  kDense,
  /// Multiples of one step, with ±127 of it in every 32: every format of activations holds them.
  kOnGrid,
  /// Neighbouring blocks differ in size by up to 2^8, and some are all zero.
  kUneven,
  /// In [0, 1), so that nothing cancels in the sums that offsets multiply.
  kUniform,
  /// Token t has only input t, so each output is one weight.
  kOneHot,
};
inline constexpr EnumNames<InputKind, 5> kInputKindNames("kind of data", "dense", "on-grid",
                                                         "uneven", "uniform", "one-hot");

Tensor make_input(InputKind kind, DType dtype, Index tokens, Index inputs, Random random);

/// [tokens, inputs] times the transpose of [outputs, inputs].
struct MatmulCase {
  /// "data" defaults to dense. With one-hot data, "tokens" defaults to "inputs".
  static MatmulCase from(const Params& params);

  // Saved cases depend on what these give.
  Tensor input() const;
  SharedBlocks weights(Index expert = 0) const;
  BlockStack stacked_weights(Index experts) const;

  const BlockType* type;
  DType dtype;
  Index tokens;
  Index outputs;
  Index inputs;
  InputKind data;
  Index seed;
};

}  // namespace qc
