#include "references/ops/router.hpp"

#include <algorithm>
#include <cmath>

#include "references/ops/fast/gemm_runs.hpp"
#include "references/ops/plain.hpp"

namespace qc {
namespace {

/// By how much the `count` largest keys beat the rest.
double lead_of_largest(const plain::Row& keys, Index count) {
  if (count >= keys.size()) return HUGE_VAL;
  const std::vector<Index> order = plain::largest(keys, count + 1);
  return keys[order[count - 1]] - keys[order[count]];
}

}  // namespace

Routing route(const Grid<double>& hidden_states, const Router& router) {
  const Grid<double> x =
      router.input_norm
          ? plain::to_grid(plain::rms_norm(plain::view(hidden_states), *router.input_norm))
          : hidden_states;
  plain::Matrix logits = plain::view(gemm_values(x, WeightBlock(*router.weights)));
  if (!router.bias.empty()) logits.rowwise() += plain::view(router.bias);
  return plain::route(logits, router);
}

Estimates routing_table(const Grid<double>& logits, Index top_k, bool renormalize) {
  const Routing routing =
      plain::route(plain::view(logits), {.top_k = top_k, .renormalize = renormalize});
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

GroupedChoice route_by_groups(std::span<const double> logits, const Router& router) {
  const plain::Row row = plain::view(logits);
  const plain::GroupedKeys keys = plain::grouped_keys(plain::sigmoid(row), router);
  GroupedChoice choice{std::vector<Estimate>(logits.size()),
                       std::min(lead_of_largest(keys.groups, router.top_groups),
                                lead_of_largest(keys.experts, router.top_k))};
  // As for SiLU, a sigmoid is off by 4u(2 + |x|), above and below the line; the sum adds u a term.
  const double relative =
      kUnitRoundoff * (8 * (2 + row.cwiseAbs().maxCoeff()) + static_cast<double>(router.top_k + 4));
  const Routing routing = plain::route(row, router);
  for (Index rank = 0; rank < router.top_k; ++rank) {
    Estimate& weight = choice.weights[routing.experts(0, rank)];
    weight.value = routing.weights(0, rank);
    weight.add_error(relative * weight.value);
  }
  return choice;
}

}  // namespace qc
