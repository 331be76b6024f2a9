#include "references/ops/router.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "references/ops/fast/gemm_runs.hpp"
#include "references/ops/grouped_router.hpp"

namespace qc {
namespace {

Routing route_by_sigmoid(const Grid<double>& logits, const Router& router) {
  GroupedRouter grouped{router.choice_bias, router.groups, router.top_groups, router.top_k};
  grouped.bias.resize(logits.cols());
  Routing routing{{logits.rows(), router.top_k}, {logits.rows(), router.top_k}};
  for (Index token = 0; token < logits.rows(); ++token) {
    const std::vector<Estimate> scores = route_by_groups(logits.row(token), grouped).weights;
    double total = router.epsilon;
    for (const Estimate& score : scores) total += score.value;
    for (Index expert = 0, slot = 0; expert < logits.cols(); ++expert) {
      if (scores[expert].value == 0) continue;
      routing.experts(token, slot) = expert;
      routing.weights(token, slot++) = scores[expert].value / (router.renormalize ? total : 1);
    }
  }
  return routing;
}

}  // namespace

Routing route_logits(const Grid<double>& logits, Index top_k, bool renormalize) {
  Routing routing{{logits.rows(), top_k}, {logits.rows(), top_k}};
  std::vector<Index> order(logits.cols());
  for (Index token = 0; token < logits.rows(); ++token) {
    const auto row = logits.row(token);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater<>(), [&](Index expert) { return row[expert]; });

    const auto likelihood = [&](Index rank) { return std::exp(row[order[rank]] - row[order[0]]); };
    double total = 0;
    for (Index rank = 0; rank < (renormalize ? top_k : logits.cols()); ++rank)
      total += likelihood(rank);
    for (Index rank = 0; rank < top_k; ++rank) {
      routing.experts(token, rank) = order[rank];
      routing.weights(token, rank) = likelihood(rank) / total;
    }
  }
  return routing;
}

Routing route(const Grid<double>& hidden_states, const Router& router) {
  Grid<double> scores = gemm_values(hidden_states, WeightBlock(*router.weights));
  for (std::size_t i = 0; !router.bias.empty() && i < scores.cells().size(); ++i)
    scores.cells()[i] += router.bias[i % router.bias.size()];
  Routing routing = router.sigmoid ? route_by_sigmoid(scores, router)
                                   : route_logits(scores, router.top_k, router.renormalize);
  for (double& weight : routing.weights.cells()) weight *= router.scaling;
  return routing;
}

Estimates routing_table(const Grid<double>& logits, Index top_k, bool renormalize) {
  const Routing routing = route_logits(logits, top_k, renormalize);
  Estimates table(logits.rows(), logits.cols());
  for (Index token = 0; token < logits.rows(); ++token) {
    const auto [lowest, highest] = std::ranges::minmax(logits.row(token));
    // As for SiLU, exp(d) is off by 4u(2 + |d|), above and below the line; each sum adds u a term.
    const double exp_error = 4 * (2 + highest - lowest);
    const double relative =
        kUnitRoundoff * (2 * exp_error + static_cast<double>(logits.cols() + top_k + 4));
    for (Index rank = 0; rank < top_k; ++rank) {
      Estimate& cell = table(token, routing.experts(token, rank));
      cell.value = routing.weights(token, rank);
      cell.add_error(relative * cell.value);
    }
  }
  return table;
}

}  // namespace qc
