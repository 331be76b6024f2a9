#pragma once

#include "generators/cases/moe/data.hpp"

namespace qc {

/// Routed tokens as an implementation is given them.
struct Batch {
  Tensor hidden_states;
  Tensor topk_ids;
  Tensor topk_weights;
  bool weights_on_input = false;
};

Batch batch_of(const RoutedTokens& tokens);

/// A batch, and plain tokens that have the same answer.
struct SpelledTokens {
  Batch sent;
  RoutedTokens meant;
};

/// The tokens of a case, spelled as its extra asks.
SpelledTokens make_batch(const MoeCase& moe_case);

/// The same batch, without a token.
Batch emptied(Batch batch);

}  // namespace qc
