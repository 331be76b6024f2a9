// A generated dense layer: against the reference, and against the implementation itself.

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "generators/cases/linear/data.hpp"
#include "generators/cases/linear/space.hpp"
#include "generators/cases/moe/sample.hpp"
#include "suites/common/schemes.hpp"
#include "suites/linear/linear_under_test.hpp"
#include "suites/linear/properties.hpp"
#include "suites/linear/spaces.hpp"

namespace qc {
namespace {

using enum LinearData;
using enum LinearModule;

void follows_token_order(const Params& params, Trial& trial) {
  const LinearCase layer = declared_case(params, trial.declaration());
  const LinearSource source = make_source(trial, layer);
  const LinearUnderTest first_rank(trial, source, 0, layer.tp);
  const Tensor tokens = make_batches(layer).back();
  // A rotation moves every token, which a shuffle might not.
  std::vector<Index> order(layer.m);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::rotate(order, order.begin() + 1 + Random(layer.seed).below(layer.m - 1));

  const auto [first, bound] = first_rank.check(tokens);
  const Estimates moved = rows_at(bound, order);
  trial.expect_agreement(
      rows_at(first, order), moved,
      first_rank.forward(Tensor::from_grid(layer.dtype, rows_at(tokens.to_grid(), order))), moved,
      first_rank.labels("the output for reordered tokens"));
}

void agrees_when_launched_again(const Params& params, Trial& trial) {
  const LinearCase layer = declared_case(params, trial.declaration());
  const LinearSource source = make_source(trial, layer);
  const LinearUnderTest first_rank(trial, source, 0, layer.tp);
  const Tensor tokens = make_batches(layer).back();
  const auto [first, bound] = first_rank.check(tokens);
  trial.reverse_schedule();
  trial.expect_agreement(first, bound, first_rank.forward(tokens), bound,
                         first_rank.labels("the second launch's output"));
}

void add_size_edges(LinearSpace& space, const LinearSupport& support) {
  space.add_edge("one token", {.m = {1}});
  // In a square matrix, a missing transpose changes no size.
  space.add_edge("square", {.n = {{128}}, .k = {{128}}},
                 [](const LinearCase& c) { return c.n == c.k; });
  space.add_edge("the least sizes", {.n = {{16}}, .k = {{16}}});
  space.add_edge("one group", {.k = {{32}, {64}, {128}}},
                 [](const LinearCase& c) { return c.k == c.scheme.weights.group_size; });
  space.add_edge("an odd number of groups", {.k = {{96}, {192}, {384}, {896}}},
                 [](const LinearCase& c) {
                   const Index groups = c.scheme.weights.groups_in(c.k);
                   return groups > 1 && groups % 2 != 0;
                 });
  space.add_edge("a partial group", {}, [](const LinearCase& c) {
    return c.k > c.scheme.weights.group_size && c.k % natural_k_unit(c.scheme, false) != 0;
  });
  if (const Index tile = support.tile_m; tile != 0) {
    space.add_edge("m on tile_m", {.m = {tile}});
    space.add_edge("m past tile_m", {.m = {tile + 1, 2 * tile + 1}});
  }
  if (const Index tile = support.tile_n; tile != 0) {
    space.add_edge("n on tile_n", {.n = {{tile}, {2 * tile}}});
    space.add_edge("n past tile_n", {.n = {{tile + 1}}},
                   [=](const LinearCase& c) { return c.n % tile != 0; });
  }
  if (const Index tile = support.tile_k; tile != 0) {
    space.add_edge("k on tile_k", {.k = {{tile}, {2 * tile}}});
    space.add_edge("k past tile_k", {.k = {{tile + 1}}},
                   [=](const LinearCase& c) { return c.k % tile != 0; });
  }
}

std::unique_ptr<CaseSpace> dense_cases(const Scope& scope) {
  const LinearSupport support = linear_support(scope.declaration);
  auto space = linear_cases(scope, {.data = {kDense, kExtreme}});
  space->add_scheme_edges(classes_of);
  add_dtype_edges(*space);
  for (const LinearData data : space->choices().data)
    space->add_edge(kLinearDataNames(data) + " data", {.data = {data}});
  // Each way to scale the output has an epilogue of its own.
  const auto with_bias = [](const Scheme& scheme) {
    return Words{activations_of(scheme).front() + " and a bias"};
  };
  space->add_scheme_edges(with_bias, {.bias = {true}});
  add_size_edges(*space, support);
  return space;
}

std::unique_ptr<CaseSpace> probe_cases(const Scope& scope) {
  auto space = linear_cases(
      scope,
      {.bias = {false}, .data = {kProbe}, .m = {16, 40}, .n = kSmallSizes, .k = {{128}, {256}}});
  space->add_scheme_edges(layout_of);
  // Kernels for decoding unpack their weights in another way.
  space->add_edge("one token", {.m = {1}});
  space->add_edge("a few tokens", {.m = {2, 3, 4, 5, 8}});
  space->add_edge("many tokens", {.m = {65, 129, 257}});
  return space;
}

std::unique_ptr<CaseSpace> sharded_cases(const Scope& scope) {
  scope.declaration.require({"linear.load"});
  const LinearSupport support = linear_support(scope.declaration);
  std::vector<Scheme> stored = support.schemes();
  std::erase_if(stored,
                [](const Scheme& scheme) { return encoder_of(scheme.layout).is_unpacked(); });
  if (stored.empty()) throw Skip("no scheme of a checkpoint is declared");
  auto space = linear_cases(scope, {.schemes = stored,
                                    .modules = {kUp, kDown, kGateUp, kQkv},
                                    .tp = support.tp,
                                    .m = {1, 3, 9},
                                    .n = {{16}, {256}},
                                    .k = {{32}, {256}}});
  // What a rank takes of scales, zero points and group maps differs from feature to feature.
  const std::vector<Index> most{support.tp.back()};
  const auto labelled = [](const char* label) {
    return [label](const Scheme& scheme) {
      Words names = features_of(scheme);
      names.push_back(scheme.layout);
      if (scheme.has_static_activations()) names.push_back(activations_name(scheme.activations));
      for (std::string& name : names) name += label;
      return names;
    };
  };
  space->add_scheme_edges(labelled(", fused"), {.modules = {kGateUp, kQkv}, .tp = most});
  space->add_scheme_edges(labelled(", split by inputs"), {.modules = {kDown}, .tp = most});
  for (const LinearModule module : space->choices().modules) {
    for (const bool bias : {false, true}) {
      space->add_edge(kLinearModuleNames(module) + (bias ? " with a bias" : ""),
                      {.modules = {module}, .tp = most, .bias = {bias}});
    }
  }
  for (const Index tp : support.tp) space->add_edge(fmt::format("TP {}", tp), {.tp = {tp}});
  return space;
}

std::unique_ptr<CaseSpace> undeclared_cases(const Scope& scope) {
  const LinearSupport support = linear_support(scope.declaration);
  if (support.layouts.empty()) throw Skip(support.why_no_schemes());
  LinearSupport wider = support;
  wider.add_every_scheme();
  for (const DType dtype : {DType::kF16, DType::kBF16}) {
    if (std::ranges::count(wider.dtypes, dtype) == 0) wider.dtypes.push_back(dtype);
  }
  for (Index* multiple : {&wider.n_multiple, &wider.k_multiple})
    *multiple /= *multiple % 2 == 0 ? 2 : 1;
  if (wider.schemes().empty()) throw Skip(support.why_no_schemes());

  const auto outside = [support](const LinearCase& layer) {
    return support.unsupported(layer).has_value();
  };
  auto space = std::make_unique<LinearSpace>(wider, scope.tier,
                                             LinearChoices{.tp = {1}, .m = {1, 5}}, outside);
  // Each reason to refuse is a class, or a feature of a declared layout would be lost among the
  // other layouts.
  space->add_scheme_edges([&](const Scheme& scheme) {
    const std::optional<std::string> reason = support.unsupported(scheme);
    return reason ? Words{*reason} : Words{};
  });
  if (const std::vector<Scheme> declared = support.schemes(); !declared.empty()) {
    for (const DType dtype : wider.dtypes) {
      if (std::ranges::count(support.dtypes, dtype) == 0)
        space->add_edge(std::string(name_of(dtype)), {.schemes = declared, .dtypes = {dtype}});
    }
    space->add_edge("n off its multiple", {.schemes = declared, .dtypes = support.dtypes},
                    [support](const LinearCase& c) { return c.n % support.n_unit(c) != 0; });
    space->add_edge("k off its multiple", {.schemes = declared, .dtypes = support.dtypes},
                    [support](const LinearCase& c) { return c.k % support.k_unit(c) != 0; });
  }
  if (space->edge_classes().empty()) throw Skip("all that can be generated is declared");
  return space;
}

std::unique_ptr<CaseSpace> relation_cases(const Scope& scope) {
  auto space =
      linear_cases(scope, {.n = kSmallSizes}, [](const LinearCase& layer) { return layer.m > 1; });
  space->add_scheme_edges(activations_of);
  return space;
}

}  // namespace

std::vector<Property> linear_properties() {
  return {
      {.id = "linear.whole_path",
       .summary = "dense tokens give the reference's output",
       .cases = 48,
       .space = dense_cases,
       .check = linear_matches_reference},
      {.id = "linear.probes",
       .summary = "one-hot tokens show each single weight",
       .cases = 12,
       .space = probe_cases,
       .check = linear_matches_reference},
      {.id = "linear.sharding",
       .summary =
           "each rank's share of a loaded module, fused or not, gives its part of the output",
       .cases = 24,
       .space = sharded_cases,
       .check = linear_matches_reference},
      {.id = "linear.undeclared",
       .summary = "a case outside the declaration is refused, or right",
       .cases = 12,
       .space = undeclared_cases,
       .check = linear_matches_reference},
      {.id = "linear.token_order",
       .summary = "reordering the tokens reorders the output",
       .cases = 6,
       .space = relation_cases,
       .check = follows_token_order},
      {.id = "linear.second_launch",
       .summary = "a second launch, in the opposite order, agrees with the first",
       .cases = 6,
       .space = relation_cases,
       .check = agrees_when_launched_again},
  };
}

}  // namespace qc
