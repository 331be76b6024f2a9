#include "generators/cases/moe/batch.hpp"

#include <algorithm>

namespace qc {
namespace {

SpelledTokens with_short_weights(RoutedTokens tokens) {
  const DType dtype = tokens.hidden_states.dtype();
  Batch sent = batch_of(tokens);
  sent.topk_weights = Tensor::from_grid(dtype, tokens.routing.weights);
  tokens.routing.weights = sent.topk_weights.to_grid();
  return {sent, tokens};
}

/// The later half of the tokens go to the expert -1, which adds nothing.
SpelledTokens with_padding(RoutedTokens tokens) {
  RoutedTokens sent = tokens;
  for (Index token = ceil_div(sent.routing.tokens(), 2); token < sent.routing.tokens(); ++token) {
    std::ranges::fill(sent.routing.experts.row(token), -1);
    std::ranges::fill(tokens.routing.weights.row(token), 0);
  }
  return {batch_of(sent), tokens};
}

/// The weights are powers of two, so an input times its weight is exact wherever it is formed.
SpelledTokens with_weights_on_input(RoutedTokens tokens, Random random) {
  RoutedTokens sent = tokens;
  Grid<double> inputs = tokens.hidden_states.to_grid();
  for (Index token = 0; token < inputs.rows(); ++token) {
    const auto divisor = static_cast<double>(2 << random.below(3));
    for (double& input : inputs.row(token)) input *= divisor;
    sent.routing.weights(token, 0) = 1 / divisor;
    tokens.routing.weights(token, 0) = 1;
  }
  sent.hidden_states = Tensor::from_grid(tokens.hidden_states.dtype(), inputs);
  Batch batch = batch_of(sent);
  batch.weights_on_input = true;
  return {batch, tokens};
}

}  // namespace

Batch batch_of(const RoutedTokens& tokens) {
  return {tokens.hidden_states, Tensor::from_grid(DType::kI32, tokens.routing.experts),
          Tensor::from_grid(DType::kF32, tokens.routing.weights)};
}

SpelledTokens make_batch(const MoeCase& moe_case) {
  const RoutedTokens tokens = make_tokens(moe_case);
  switch (moe_case.extra) {
    case MoeExtra::kShortRouterWeights: return with_short_weights(tokens);
    case MoeExtra::kPaddedBatch: return with_padding(tokens);
    case MoeExtra::kWeightsOnInput:
      return with_weights_on_input(tokens, Random(moe_case.seed).fork("input weights"));
    default: return {batch_of(tokens), tokens};
  }
}

Batch emptied(Batch batch) {
  for (Tensor* tensor : {&batch.hidden_states, &batch.topk_ids, &batch.topk_weights})
    *tensor = Tensor(tensor->dtype(), {0, tensor->shape()[1]}, std::vector<std::byte>());
  return batch;
}

}  // namespace qc
