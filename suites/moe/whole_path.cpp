// From the checkpoint to the top-k sum: against the reference, and against the implementation
// itself.

#include <algorithm>

#include "generators/cases/moe/sample.hpp"
#include "suites/common/layer_under_test.hpp"
#include "suites/moe/properties.hpp"

namespace qc {
namespace {

/// A generated case, on disk.
struct Prepared {
  Prepared(const Params& params, Trial& trial)
      : moe_case(MoeCase::from(params)),
        source(write_layer(trial, moe_case, make_experts(moe_case))),
        tokens(make_tokens(moe_case)) {}

  MoeCase moe_case;
  LayerSource source;
  RoutedTokens tokens;
};

void matches_reference(const Params& params, Trial& trial) {
  const Prepared prepared(params, trial);
  trial.allow_refusal_if(moe_support(trial.declaration()).objection_to(prepared.moe_case), [&] {
    LayerUnderTest(trial, prepared.source, prepared.moe_case.parallelism).check(prepared.tokens);
  });
}

/// Each of two correct runs is within its own bound of the truth, so they differ by at most the
/// sum.
void expect_agreement(Trial& trial, const Grid<double>& first, const Estimates& first_bound,
                      const Grid<double>& second, const Estimates& second_bound,
                      const std::string& second_name, const Suspects& of_first) {
  trial.expect_within(first, first_bound, kMoeOutput, of_first);
  Estimates expected = exactly(first);
  for (std::size_t i = 0; Estimate& cell : expected.cells()) {
    cell.add_error(first_bound.cells()[i].bound() + second_bound.cells()[i].bound());
    ++i;
  }
  trial.expect_within(second, expected, {second_name, kMoeOutput.row, kMoeOutput.col});
}

void follows_token_order(const Params& params, Trial& trial) {
  const auto [moe_case, source, tokens] = Prepared(params, trial);
  const LayerUnderTest layer(trial, source, moe_case.parallelism);
  // A rotation moves every token, which a shuffle might not.
  std::vector<Index> order(moe_case.tokens);
  const Index shift = 1 + Random(moe_case.seed).below(moe_case.tokens - 1);
  for (Index token = 0; token < moe_case.tokens; ++token)
    order[token] = (token + shift) % moe_case.tokens;
  const RoutedTokens moved = tokens_at(tokens, order);

  const Grid<double> first = rows_at(layer.forward(tokens), order);
  const Estimates bound = layer.expected(moved);
  expect_agreement(trial, first, bound, layer.forward(moved), bound,
                   "the output for reordered tokens", layer.suspects(moved));
}

void agrees_when_sharded(const Params& params, Trial& trial) {
  const auto [moe_case, source, tokens] = Prepared(params, trial);
  const LayerUnderTest whole(trial, source, {});
  const Grid<double> first = whole.forward(tokens);
  const LayerUnderTest sharded(trial, source, moe_case.parallelism);
  expect_agreement(trial, first, whole.expected(tokens), sharded.forward(tokens),
                   sharded.expected(tokens), "the sum over ranks", whole.suspects(tokens));
}

void agrees_when_launched_again(const Params& params, Trial& trial) {
  const auto [moe_case, source, tokens] = Prepared(params, trial);
  const LayerUnderTest layer(trial, source, moe_case.parallelism);
  const Grid<double> first = layer.forward(tokens);
  const Estimates bound = layer.expected(tokens);
  trial.reverse_schedule();
  expect_agreement(trial, first, bound, layer.forward(tokens), bound, "the second launch's output",
                   layer.suspects(tokens));
}

auto cases_with(const MoeFocus& focus) {
  return [focus](const Scope& scope) {
    require_whole_path(scope.declaration);
    return declared_moe_cases(scope, focus);
  };
}

std::unique_ptr<CaseSpace> sharded_cases(const Scope& scope) {
  require_whole_path(scope.declaration);
  const MoeSupport support = moe_support(scope.declaration);
  const auto [least_tp, most_tp] = std::ranges::minmax(support.tp);
  const auto [least_ep, most_ep] = std::ranges::minmax(support.ep);
  if (least_tp * least_ep > 1 || most_tp * most_ep == 1)
    throw Skip("one rank and several are not both declared");
  return declared_moe_cases(scope,
                            {.wanted = [](const MoeCase& c) { return c.parallelism.ranks() > 1; },
                             .more_edges = sharding_edges});
}

std::unique_ptr<CaseSpace> undeclared_cases(const Scope& scope) {
  require_whole_path(scope.declaration);
  auto space = undeclared_moe_cases(moe_support(scope.declaration), scope.tier);
  if (!space) throw Skip("all that can be generated is declared");
  return space;
}

}  // namespace

std::vector<Property> moe_whole_path_properties() {
  using enum MoeData;
  const std::vector<std::string> stages{"moe.processing", "moe.gate_up", "moe.activation",
                                        "moe.down", "moe.reduce"};
  return {
      {"moe.whole_path", "dense tokens give the reference's output", 48,
       cases_with({.every_edge = true}), matches_reference, describe_moe_case, stages},
      {"moe.probes", "one-hot tokens show each single weight", 9,
       cases_with({{kGateProbe, kUpProbe, kDownProbe}}), matches_reference, describe_moe_case,
       stages},
      {"moe.undeclared", "a case outside the declaration is refused, or right", 12,
       undeclared_cases, matches_reference, describe_moe_case},
      {"moe.token_order", "reordering the tokens reorders the output", 6,
       cases_with({.wanted = [](const MoeCase& c) { return c.tokens > 1; }}), follows_token_order,
       describe_moe_case},
      {"moe.sharding", "the sum over ranks agrees with one rank", 6, sharded_cases,
       agrees_when_sharded, describe_moe_case},
      {"moe.second_launch", "a second launch, in the opposite order, agrees with the first", 6,
       cases_with({}), agrees_when_launched_again, describe_moe_case},
  };
}

}  // namespace qc
