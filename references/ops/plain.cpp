#include "references/ops/plain.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace qc::plain {
namespace {

/// Eigen's own functions may treat an array's last elements in another way, which would break ties.
Matrix exp(const Matrix& x) {
  return x.unaryExpr([](double value) { return std::exp(value); });
}

Row softmax(const Row& logits) {
  const Row odds = exp(logits.array() - logits.maxCoeff());
  return odds / odds.sum();
}

/// Φ(x), the normal distribution.
Matrix phi(const Matrix& x) {
  return x.unaryExpr([](double value) { return (1 + std::erf(value / std::numbers::sqrt2)) / 2; });
}

Matrix phi_by_tanh(const Matrix& x) {
  const Matrix angle = std::sqrt(2 / std::numbers::pi) * (x.array() + 0.044715 * x.array().cube());
  return angle.unaryExpr([](double value) { return (1 + std::tanh(value)) / 2; });
}

/// cap · tanh(x / cap), or x itself if the cap is 0.
Matrix capped(const Matrix& x, double cap) {
  if (cap == 0) return x;
  return x.unaryExpr([&](double value) { return cap * std::tanh(value / cap); });
}

Row sparse_mixer(const Row& logits, Index top_k, double jitter) {
  Row remaining = logits;
  Row scores = Row::Zero(logits.size());
  for (const Index expert : largest(logits, top_k)) {
    const double own = logits[expert];
    const auto is_far = (own - logits.array()) / logits.array().abs().max(own) > 2 * jitter;
    scores[expert] = softmax(is_far.select(-HUGE_VAL, remaining))[expert];
    remaining[expert] = -HUGE_VAL;
  }
  return scores;
}

/// Code times scale, if the layer quantizes its input.
Matrix as_input(const Matrix& x, const Linear& layer) {
  if (!layer.input) return x;
  return view(values_of(layer.input->round_trip(exactly(to_grid(x)))));
}

/// x · weightsᵀ + bias
Matrix gemm(const Matrix& x, const Linear& layer) {
  const Grid<double> weights = layer.weights->dequantize();
  Matrix result = x * view(weights).transpose();
  if (!layer.bias.empty()) result.rowwise() += view(layer.bias);
  return result;
}

}  // namespace

Grid<double> to_grid(const Matrix& matrix) {
  Grid<double> grid(matrix.rows(), matrix.cols());
  view(grid) = matrix;
  return grid;
}

Matrix dequantized(const Matrix& codes, const Matrix& scales, const Matrix& zero_points,
                   const std::vector<Index>& block_of_row, const std::vector<Index>& group_of_col) {
  return scales(block_of_row, group_of_col)
      .cwiseProduct(codes - zero_points(block_of_row, group_of_col));
}

Matrix linear(const Matrix& x, const Linear& layer) {
  return gemm(as_input(x, layer), layer);
}

Matrix sigmoid(const Matrix& x) {
  return 1 / (1 + exp(-x).array());
}

Matrix activated(const Activation& activation, const Matrix& gate, const Matrix& up) {
  using enum Activation::Kind;
  const double limit = activation.limit == 0 ? HUGE_VAL : activation.limit;
  const Matrix g = activation.limits_after ? gate : gate.cwiseMin(limit);
  const Matrix u = capped(up, activation.up_cap).cwiseMax(-limit).cwiseMin(limit);
  Matrix f;
  switch (activation.kind) {
    case kSilu: f = capped(g, activation.gate_cap).cwiseProduct(sigmoid(g)); break;
    case kGelu: f = g.cwiseProduct(phi(g)); break;
    case kGeluTanh: f = g.cwiseProduct(phi_by_tanh(g)); break;
    case kGptOss: return g.array() * sigmoid(activation.alpha * g).array() * (u.array() + 1);
    case kRelu2: return u.cwiseMax(0).array().square();
  }
  return f.cwiseMin(limit).cwiseProduct(u);
}

Matrix rms_norm(const Matrix& x, const Row& weight, double epsilon) {
  const Eigen::VectorXd inverse_rms = (x.array().square().rowwise().mean() + epsilon).rsqrt();
  return inverse_rms.asDiagonal() * x * weight.asDiagonal();
}

Matrix rms_norm(const Matrix& x, const RmsNorm& norm) {
  const Row weight = view(norm.weight);
  if (!norm.weight_first) return rms_norm(x, weight, norm.epsilon);
  return rms_norm(x * weight.asDiagonal(), Row::Ones(x.cols()), norm.epsilon);
}

std::vector<Index> largest(const Row& keys, Index count) {
  std::vector<Index> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](Index at) { return keys[at]; });
  order.resize(std::min(count, keys.size()));
  return order;
}

Row scores_of(const Row& logits, const Router& router) {
  switch (router.scoring) {
    case Scoring::kSoftmax: return softmax(logits);
    case Scoring::kSigmoid: return sigmoid(logits);
    case Scoring::kSparseMixer: return sparse_mixer(logits, router.top_k, router.jitter);
    case Scoring::kSqrtSoftplus: break;
  }
  return logits.unaryExpr(
      [](double x) { return std::sqrt(std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)))); });
}

GroupedKeys grouped_keys(const Row& scores, const Router& router) {
  const Row keys = router.choice_bias.empty() ? scores : scores + view(router.choice_bias);
  const Index size = keys.size() / router.groups;
  GroupedKeys result{Row(router.groups), Row::Constant(keys.size(), -HUGE_VAL)};
  for (Index group = 0; group < router.groups; ++group) {
    const Row members = keys.segment(group * size, size);
    result.groups[group] = members(largest(members, router.group_leaders)).sum();
  }
  for (const Index group : largest(result.groups, router.top_groups))
    result.experts.segment(group * size, size) = keys.segment(group * size, size);
  return result;
}

Routing route(const Matrix& logits, const Router& router) {
  const Index choices = router.top_k + router.always_chosen;
  const Index candidates = logits.cols() - router.always_chosen;
  // Scores alone rank as their logits do, and those cannot underflow into a tie.
  const bool by_logits =
      router.chooses_by_logits || (router.choice_bias.empty() && router.groups == 1);
  Routing routing{{logits.rows(), choices}, {logits.rows(), choices}};
  for (Index token = 0; token < logits.rows(); ++token) {
    const Row row = capped(router.logit_scale * logits.row(token), router.logit_cap);
    const Row scores = scores_of(row, router);
    const GroupedKeys keys = grouped_keys((by_logits ? row : scores).head(candidates), router);
    std::vector<Index> chosen = largest(keys.experts, router.top_k);
    for (Index expert = candidates; expert < row.size(); ++expert) chosen.push_back(expert);

    Row weights = scores(chosen);
    if (router.renormalize) weights /= weights.sum() + router.epsilon;
    if (!router.expert_scales.empty())
      weights.array() *= view(router.expert_scales)(chosen).array();
    std::ranges::copy(chosen, routing.experts.row(token).begin());
    view(routing.weights).row(token) = router.scaling * weights;
  }
  return routing;
}

Matrix top_k_sum(const Matrix& expert_outputs, const Matrix& weights) {
  const Index top_k = weights.cols();
  Matrix result(weights.rows(), expert_outputs.cols());
  for (Index token = 0; token < result.rows(); ++token)
    result.row(token) =
        weights.row(token).lazyProduct(expert_outputs.middleRows(token * top_k, top_k));
  return result;
}

Matrix moe(const Matrix& x, std::span<const Expert> experts, const Routing& routing) {
  const std::span<const Index> expert_of_slot = routing.experts.cells();
  const Index slots = std::ssize(expert_of_slot);
  const Matrix tokens = as_input(x, experts.front().up);
  Matrix inner(slots, experts.front().intermediate());
  for (Index slot = 0; slot < slots; ++slot) {
    const auto& [gate, up, down, activation] = experts[expert_of_slot[slot]];
    const Matrix token = tokens.row(slot / routing.top_k());
    inner.row(slot) = activated(activation, gemm(token, gate), gemm(token, up));
  }
  inner = as_input(inner, experts.front().down);
  Matrix outputs(slots, x.cols());
  for (Index slot = 0; slot < slots; ++slot)
    outputs.row(slot) = gemm(inner.row(slot), experts[expert_of_slot[slot]].down);
  return top_k_sum(outputs, view(routing.weights));
}

}  // namespace qc::plain
