// MoE layers that are not small, mild and alone: exact data, large sizes, real magnitudes, and
// sequences of calls.

#include <algorithm>
#include <array>

#include "generators/cases/moe/sample.hpp"
#include "generators/cases/moe/stress_edges.hpp"
#include "suites/common/extremes.hpp"
#include "suites/common/generated_layer.hpp"
#include "suites/common/state.hpp"
#include "suites/moe/properties.hpp"

namespace qc {
namespace {

using EdgesOf = decltype(MoeFocus::more_edges);

/// Cases in those classes alone. They shrink toward dense data.
std::unique_ptr<CaseSpace> aimed_cases(const Scope& scope, const EdgesOf& edges_of) {
  auto space = whole_path_cases(
      scope, {.data = {MoeData::kDense}, .more_edges = edges_of, .only_more_edges = true});
  if (space->edge_classes().empty()) throw Skip("no declared scheme can hold such data");
  return space;
}

std::unique_ptr<CaseSpace> size_cases(const Scope& scope) {
  // The layers of the `fp8` keys get every size only where there are no others.
  const bool has_plain_layers = !moe_support(scope.declaration).schemes().empty();
  return aimed_cases(scope, [&](const MoeSupport& support) {
    return large_size_edges(
        support, scope.tier,
        support.family == "moe" || !has_plain_layers || scope.tier > Tier::kQuick,
        scope.declaration.numerics(support.family));
  });
}

/// Short sums and many tokens give the slopes with the least noise.
std::vector<MoeEdge> gain_edges(const MoeSupport& support) {
  std::vector<MoeEdge> edges;
  edges.reserve(support.dtypes.size());
  for (const DType dtype : support.dtypes) {
    edges.push_back({std::string(name_of(dtype)),
                     [=](const MoeCase& layer) { return layer.dtype == dtype; },
                     [=](MoeCase& layer) {
                       layer.dtype = dtype;
                       layer.tokens = choose_between(24, 40);
                     }});
  }
  return edges;
}

std::unique_ptr<CaseSpace> gain_cases(const Scope& scope) {
  return whole_path_cases(
      scope,
      {.data = {MoeData::kDense}, .more_edges = gain_edges, .tiny = true, .only_more_edges = true});
}

std::vector<MoeEdge> state_edges(const MoeSupport& /*support*/) {
  std::vector<MoeEdge> edges;
  for (const Index tokens : {40, 130}) {
    edges.push_back({"tokens " + std::to_string(tokens),
                     [=](const MoeCase& layer) { return layer.tokens == tokens; },
                     [=](MoeCase& layer) { layer.tokens = tokens; }});
  }
  return edges;
}

std::unique_ptr<CaseSpace> state_cases(const Scope& scope) {
  const auto has_a_choice = [](const MoeCase& layer) { return layer.experts > 1; };
  return with_launches(whole_path_cases(scope, {.data = {MoeData::kDense},
                                                .wanted = has_a_choice,
                                                .more_edges = state_edges,
                                                .tiny = true,
                                                .only_more_edges = true}),
                       scope.declaration, "moe");
}

void keeps_layers_apart(const Params& params, Trial& trial) {
  require_declared_case(params, trial.declaration());
  const std::array layers{MoeCase::from(params), MoeCase::from(second_layer(params))};
  const std::array sources{write_layer(trial, layers[0], make_experts(layers[0])),
                           write_layer(trial, layers[1], make_experts(layers[1]))};
  const std::array loaded{LayerUnderTest(trial, sources[0], layers[0].parallelism),
                          LayerUnderTest(trial, sources[1], layers[1].parallelism)};
  const std::array batches{make_tokens(layers[0]), make_tokens(layers[1])};
  check_in_turns(trial, params, [&](const StateStep& step) {
    const RoutedTokens& batch = batches.at(step.batch);
    const Index token = std::min(step.token, batch.routing.tokens() - 1);
    loaded.at(step.layer).check(token < 0 ? batch : tokens_at(batch, {token}));
  });
}

}  // namespace

std::vector<Property> moe_stress_properties() {
  return {
      {.id = "moe.exact",
       .summary = "where no step has anything to round, the output is exact",
       .cases = 18,
       .space = [](const Scope& scope) { return aimed_cases(scope, exact_edges); },
       .check = at_extreme_values(moe_matches_reference)},
      {.id = "moe.gain",
       .summary = "many small layers, whose outputs are neither too large nor too small on average",
       .cases = 64,
       .space = gain_cases,
       .check = moe_matches_reference},
      {.id = "moe.sizes",
       .summary = "one size is large, on each side of each power of two",
       .space = size_cases,
       .check = at_extreme_sizes(moe_matches_reference)},
      {.id = "moe.magnitudes",
       .summary = "outliers, zeros, and gates, scales and router weights far from 1",
       .cases = 30,
       .space = [](const Scope& scope) { return aimed_cases(scope, magnitude_edges); },
       .check = at_extreme_values(moe_matches_reference)},
      {.id = "moe.state",
       .summary = "two layers in turn get small and large batches, and no output changes late",
       .cases = 6,
       .space = state_cases,
       .check = keeps_layers_apart},
  };
}

}  // namespace qc
