#include "references/ops/block.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "references/ops/fast/gemm_runs.hpp"
#include "references/ops/plain.hpp"

namespace qc {
namespace {

using plain::Matrix;
using plain::Row;
using plain::to_grid;
using plain::view;

/// A score is rounded, and so are the sum that it is divided by, the quotient and its multiple.
constexpr int kRoundingsOfWeight = 4;

Grid<double> projected(Grid<double> x, const std::optional<Linear>& layer) {
  if (!layer) return x;
  Grid<double> y = gemm_values(x, WeightBlock(*layer->weights));
  if (!layer->bias.empty()) view(y).rowwise() += view(layer->bias);
  return y;
}

Grid<double> normed(Grid<double> x, const std::optional<RmsNorm>& norm) {
  if (norm) view(x) = plain::rms_norm(view(x), *norm);
  return x;
}

/// Each of `rows` tokens goes to expert 0 alone, with weight 1.
Routing to_first_expert(Index rows) {
  Routing routing{{rows, 1}, {rows, 1}};
  view(routing.weights).setOnes();
  return routing;
}

/// Each chosen expert's output, [tokens · top_k, hidden], before its weight unless that goes on the
/// input.
Matrix slot_outputs(const MoeBlock& block, const Grid<double>& x, const Routing& routing) {
  const std::span<const Index> experts = routing.experts.cells();
  Routing alone = to_first_expert(std::ssize(experts));
  std::ranges::copy(experts, alone.experts.cells().begin());
  Grid<double> inputs(std::ssize(experts), x.cols());
  for (Index slot = 0; slot < inputs.rows(); ++slot) {
    const double weight = block.weights_on_input ? routing.weights.cells()[slot] : 1;
    view(inputs).row(slot) = weight * view(x).row(slot / routing.top_k());
  }
  Matrix outputs = view(moe_values(block.experts, inputs, alone));
  for (Index slot = 0; slot < outputs.rows() && !block.expert_norms.empty(); ++slot)
    outputs.row(slot) = plain::rms_norm(outputs.row(slot), block.expert_norms[experts[slot]]);
  return outputs;
}

Grid<double> routed_values(const MoeBlock& block, const Grid<double>& x, const Routing& routing) {
  if (block.weights_on_input || !block.expert_norms.empty()) {
    Matrix weights = view(routing.weights);
    if (block.weights_on_input) weights.setOnes();
    return to_grid(plain::top_k_sum(slot_outputs(block, x, routing), weights));
  }
  Grid<double> sum = moe_values(block.experts, x, routing);
  for (Index slot = 0; const Index expert : routing.experts.cells()) {
    const Index token = slot / routing.top_k();
    const double weight = routing.weights.cells()[slot++];
    if (expert >= std::ssize(block.experts)) view(sum).row(token) += weight * view(x).row(token);
  }
  return sum;
}

/// Whether the `count` largest keys are the largest anywhere from `low` to `high`.
bool leads_surely(const Row& low, const Row& high, Index count) {
  const std::vector<Index> leaders = plain::largest(low, count);
  Row others = high;
  others(leaders).setConstant(-HUGE_VAL);
  return low[leaders.back()] > others.maxCoeff();
}

/// The relative error of a value that may be rounded by `rounding`, or come from a fast exp.
double relative_error(const Rounding& rounding, const Numerics& numerics) {
  return rounding.error_at(1) + (numerics.fast_exp ? 0x1p-11 : 0);
}

}  // namespace

Grid<double> block_values(const MoeBlock& block, const Grid<double>& hidden_states,
                          const Routing& routing) {
  std::optional<Grid<double>> prepared;
  if (block.into_experts || block.input_norm)
    prepared = normed(projected(hidden_states, block.into_experts), block.input_norm);
  Grid<double> sum = projected(routed_values(block, prepared ? *prepared : hidden_states, routing),
                               block.from_experts);
  if (block.shared) {
    Grid<double> shared =
        normed(moe_values({&*block.shared, 1}, hidden_states, to_first_expert(sum.rows())),
               block.shared_norm);
    if (block.shared_gate) {
      const Grid<double> gate = projected(hidden_states, block.shared_gate);
      view(shared).array().colwise() *= plain::sigmoid(view(gate)).col(0).array();
    }
    view(sum) += view(shared);
  }
  view(sum) *= block.output_scale;
  if (!block.output_bias.empty()) view(sum).rowwise() += view(block.output_bias);
  return normed(std::move(sum), block.output_norm);
}

std::vector<bool> BlockReference::routes_surely(const Grid<double>& hidden_states) const {
  const Estimates all = logits(hidden_states);
  std::vector<bool> sure(all.rows());
  for (Index token = 0; token < all.rows(); ++token) sure[token] = routes_surely(all.row(token));
  return sure;
}

Estimates BlockReference::forward(const Grid<double>& hidden_states) const {
  Router unscaled = block_.router;
  unscaled.scaling = 1;
  const Routing routing = route(hidden_states, unscaled);
  Estimates sum = scaled_sum(block_.experts, hidden_states, routing,
                             std::vector(routing.tokens(), block_.router.scaling));
  add_error_of_weights(hidden_states, routing, sum);
  if (!block_.shared) return sum;
  const Estimates other = shared(hidden_states);
  for (std::size_t i = 0; Estimate& cell : sum.cells()) cell = store_(cell + other.cells()[i++]);
  return sum;
}

Estimates BlockReference::project(const Linear& layer, const Grid<double>& x) const {
  return linear(exactly(x), layer, {0, layer.weights->rows()}, {0, x.cols()}, dtype_, numerics_);
}

Estimates BlockReference::logits(const Grid<double>& hidden_states) const {
  return project({block_.router.weights, block_.router.bias}, hidden_states);
}

bool BlockReference::routes_surely(std::span<const Estimate> logits) const {
  const Router& router = block_.router;
  Row values(logits.size());
  Row errors(logits.size());
  for (Index expert = 0; const Estimate& logit : logits) {
    values[expert] = logit.value;
    errors[expert++] = logit.bound();
  }
  // A softmax's divisor is the same for all experts, so its error matters only beside a bias.
  if (router.scoring == Scoring::kSoftmax && !router.choice_bias.empty())
    errors.array() += errors.maxCoeff();
  const Row scores = plain::scores_of(values, router);
  // The logarithm of a sigmoid moves by 1 − sigmoid of what its logit does.
  if (router.scoring == Scoring::kSigmoid)
    errors.array() *= 1 - plain::sigmoid(values - errors).array();
  const Row factors = (errors.array() + relative_error(store_, numerics_)).exp();
  const double of_sum = router.choice_bias.empty()
                            ? 0
                            : store_.error_at(1 + view(router.choice_bias).cwiseAbs().maxCoeff());
  const Row lowest = scores.array() / factors.array() - of_sum - store_.error_at(0);
  const Row highest = scores.array() * factors.array() + of_sum + store_.error_at(0);
  const plain::GroupedKeys low = plain::grouped_keys(lowest, router);
  const plain::GroupedKeys high = plain::grouped_keys(highest, router);
  return leads_surely(low.groups, high.groups, router.top_groups) &&
         leads_surely(low.experts, high.experts, router.top_k);
}

/// Engines apply a token's factor to its weights, or to its stored sum.
Estimates BlockReference::scaled_sum(std::span<const Expert> experts,
                                     const Grid<double>& hidden_states, const Routing& routing,
                                     const std::vector<double>& factors) const {
  const MoeReference reference(dtype_, numerics_);
  Estimates sum = reference.forward(experts, hidden_states, routing);
  if (view(factors).isOnes(0)) return sum;
  Routing scaled = routing;
  view(scaled.weights).array().colwise() *= view(factors).transpose().array();
  const Estimates by_weights = reference.forward(experts, hidden_states, scaled);
  for (Index token = 0; token < sum.rows(); ++token) {
    for (Index channel = 0; Estimate& cell : sum.row(token))
      cell = either(by_weights(token, channel++), store_(cell * Estimate{factors[token]}));
  }
  return sum;
}

void BlockReference::add_error_of_weights(const Grid<double>& hidden_states, const Routing& routing,
                                          Estimates& sum) const {
  const Router& router = block_.router;
  const Estimates all = logits(hidden_states);
  const Matrix outputs = slot_outputs(block_, hidden_states, routing);
  const double rounding = relative_error(store_, numerics_);
  for (Index token = 0; token < sum.rows(); ++token) {
    // A logit's error moves its own score by that share at most. The divisor moves by a mean of
    // those shares, over the chosen experts or, in a softmax that is not renormalized, over all.
    double of_divisor = 0;
    for (Index expert = 0; expert < all.cols(); ++expert) {
      const bool counts = router.renormalize
                              ? std::ranges::count(routing.experts.row(token), expert) != 0
                              : router.scoring == Scoring::kSoftmax;
      if (counts) of_divisor = std::max(of_divisor, all(token, expert).bound() + rounding);
    }
    Row total = Row::Zero(sum.cols());
    for (Index choice = 0; choice < routing.top_k(); ++choice) {
      const Row term = router.scaling * routing.weights(token, choice) *
                       outputs.row(token * routing.top_k() + choice);
      const double of_logit = std::expm1(all(token, routing.experts(token, choice)).bound());
      total += term;
      for (Index channel = 0; Estimate& cell : sum.row(token)) {
        const double size = std::abs(term[channel++]);
        cell.add_error(of_logit * size);
        for (int step = 0; step < kRoundingsOfWeight; ++step) cell.add_error(rounding * size);
      }
    }
    for (Index channel = 0; Estimate& cell : sum.row(token))
      cell.add_error(std::expm1(of_divisor) * std::abs(total[channel++]));
  }
}

Estimates BlockReference::shared(const Grid<double>& hidden_states) const {
  const Index tokens = hidden_states.rows();
  std::vector<double> gates(tokens, 1);
  std::vector<double> errors(tokens);
  if (block_.shared_gate) {
    const Estimates gate_logits = project(*block_.shared_gate, hidden_states);
    for (Index token = 0; const Estimate& logit : gate_logits.cells()) {
      gates[token] = 1 / (1 + std::exp(-logit.value));
      errors[token++] = std::expm1(logit.bound() + relative_error(store_, numerics_));
    }
  }
  Estimates result =
      scaled_sum({&*block_.shared, 1}, hidden_states, to_first_expert(tokens), gates);
  for (Index token = 0; token < tokens; ++token) {
    for (Estimate& cell : result.row(token)) cell.add_error(errors[token] * std::abs(cell.value));
  }
  return result;
}

}  // namespace qc
