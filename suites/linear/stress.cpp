// Dense layers that are not small, mild and alone: exact data, large sizes, real magnitudes, and
// sequences of calls.

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include <fmt/core.h>

#include "generators/cases/linear/data.hpp"
#include "generators/cases/moe/sample.hpp"
#include "generators/weights/exact.hpp"
#include "generators/weights/magnitudes.hpp"
#include "suites/common/extremes.hpp"
#include "suites/common/state.hpp"
#include "suites/linear/linear_under_test.hpp"
#include "suites/linear/properties.hpp"
#include "suites/linear/spaces.hpp"

namespace qc {
namespace {

using enum LinearData;

const std::vector<WantedSize> kLeastSizes{{32}};

/// In the quick tier a large size goes with the schemes whose other sizes can be small.
LinearSpace::Filter affordable(const Scope& scope) {
  const LinearSupport support = linear_support(scope.declaration);
  const auto unit_of = [support](const Scheme& scheme) {
    const LinearCase layer{scheme};
    return std::max(support.n_unit(layer), kLeastSizes.front().size) *
           std::max(support.k_unit(layer), kLeastSizes.front().size);
  };
  Index least = std::numeric_limits<Index>::max();
  for (const Scheme& scheme : support.schemes()) least = std::min(least, unit_of(scheme));
  const Index work = Index{1} << (23 + 3 * static_cast<int>(scope.tier));
  // If an exact case keeps its usual bound, a zero point that is subtracted after so long a sum of
  // zeros would leave nothing to see.
  constexpr Index kLongestGroup = 1024;
  return [=](const LinearCase& layer) {
    if (layer.data == kExact && layer.scheme.weights.group_size == 0 && layer.k > kLongestGroup)
      return false;
    return layer.m * layer.n * layer.k <= work || unit_of(layer.scheme) == least;
  };
}

std::unique_ptr<CaseSpace> exact_cases(const Scope& scope) {
  auto space = linear_cases(
      scope, {.data = {kExact}, .sequence = {true}, .m = {3, 8, 20, 40, 70}, .n = kSmallSizes});
  space->add_scheme_edges(layout_of);
  space->add_scheme_edges(activations_of);
  add_dtype_edges(*space);
  space->add_edge("a bias", {.bias = {true}});
  space->add_edge("many outputs", {.m = {3}, .n = {{300}}});
  if (space->edge_classes().empty()) throw Skip("no declared layout can hold exact data");
  return space;
}

std::unique_ptr<CaseSpace> batch_cases(const Scope& scope) {
  const bool quick = scope.tier == Tier::kQuick;
  const Index swept = quick ? 65 : 257;
  auto space = linear_cases(
      scope, {.data = {kDense, kExact}, .m = {swept}, .n = kLeastSizes, .k = {{32}, {128}}},
      affordable(scope));
  space->add_scheme_edges(quick ? layout_of : kernel_of, {.sweep = {true}});
  for (const LinearData data : {kDense, kExact}) {
    const std::string label = ", " + kLinearDataNames(data);
    add_dtype_edges(*space, {.data = {data}, .sweep = {true}}, label);
    for (const Index m : switch_points()) {
      // Exact data shows any wrong index, and dense data only adds what a path rounds.
      const bool is_past_a_power = std::has_single_bit(static_cast<std::uint64_t>(m - 1));
      if (m <= swept || (data == kDense && !is_past_a_power &&
                         can_be_exact(space->choices().schemes.front(), DType::kF16)))
        continue;
      // The order in which blocks take tiles matters only if there are several each way.
      const WantedSize n{is_past_a_power && m <= 1025 ? 272 : 32};
      space->add_edge(fmt::format("m {}{}", m, label),
                      {.data = {data}, .sweep = {false}, .m = {m}, .n = {n}, .k = kLeastSizes});
    }
  }
  return space;
}

std::unique_ptr<CaseSpace> size_cases(const Scope& scope) {
  auto space = linear_cases(scope,
                            {.data = {kDense, kExact},
                             .sequence = {true},
                             .m = {2, 5, 17},
                             .n = kLeastSizes,
                             .k = kLeastSizes},
                            affordable(scope));
  for (const WantedSize& size : around_powers_of_two(512, kLargestWidth)) {
    space->add_edge("n " + size.name(), {.n = {size}});
    // A long sum has a wide bound unless it is exact, and only a dense one meets every input.
    for (const LinearData data : {kDense, kExact})
      space->add_edge(fmt::format("k {}, {}", size.name(), kLinearDataNames(data)),
                      {.data = {data}, .k = {size}});
  }
  // Each path for some number of tokens splits a long K, or a wide N, in its own way.
  for (const Index m : {8, 16, 33, 64, 129}) {
    const WantedSize large{m > 64 ? 2049 : 4097};
    space->add_edge(fmt::format("m {} and a large n", m), {.m = {m}, .n = {large}});
    space->add_edge(fmt::format("m {} and a large k", m), {.m = {m}, .k = {large}});
  }
  space->add_edge("a large n and k", {.m = {2}, .n = {{1025}}, .k = {{2049}}});
  return space;
}

std::unique_ptr<CaseSpace> magnitude_cases(const Scope& scope) {
  auto space = linear_cases(scope, {.data = {kDense, kOutliers},
                                    .sequence = {true},
                                    .m = {5, 20, 70},
                                    .n = kSmallSizes,
                                    .k = {{128}, {256}}});
  for (const DType dtype : space->choices().dtypes) {
    const auto add = [&](const char* name, LinearExponents exponents,
                         const LinearSpace::Filter& holds = {}) {
      for (const Index m : {5, 70}) {
        space->add_edge(fmt::format("{} in {}, m {}", name, name_of(dtype), m),
                        {.dtypes = {dtype}, .data = {kDense}, .exponents = {exponents}, .m = {m}},
                        holds);
      }
    };
    add("sums of codes beyond float16", {.input = 11});
    if (dtype == DType::kF16) {
      add("subnormal scales", {.input = -kSubnormalExponent, .weights = kSubnormalExponent});
      continue;
    }
    add("inputs and outputs above float16", {.input = 20});
    add("inputs and outputs below float16", {.input = -30});
    add("scales below float16", {.input = 20, .weights = -20});
    // Kernels fold the bias of a float code's exponent into its scale, and no real one is so large.
    add("scales above float16", {.input = -26, .weights = 24}, [](const LinearCase& layer) {
      return layer.scheme.weights.element == Element::kInteger || !layer.scheme.quantized();
    });
  }
  add_dtype_edges(*space, {.data = {kOutliers}}, " with outliers");
  space->add_scheme_edges(activations_of, {.data = {kOutliers}});
  add_dtype_edges(*space, {.data = {kSignedScales}}, " with negative scales");
  return space;
}

std::unique_ptr<CaseSpace> state_cases(const Scope& scope) {
  auto space = linear_cases(scope, {.m = {40, 130}, .n = kSmallSizes, .k = {{64}, {512}}});
  add_dtype_edges(*space);
  for (const LinearModule module : space->choices().modules)
    space->add_edge("module " + kLinearModuleNames(module), {.modules = {module}});
  return with_launches(std::move(space), scope.declaration, "linear");
}

void keeps_layers_apart(const Params& params, Trial& trial) {
  const std::array layers{declared_case(params, trial.declaration()),
                          LinearCase::from(second_layer(params))};
  const std::array sources{make_source(trial, layers[0]), make_source(trial, layers[1])};
  const std::array loaded{LinearUnderTest(trial, sources[0], 0, layers[0].tp),
                          LinearUnderTest(trial, sources[1], 0, layers[1].tp)};
  const std::array batches{make_batches(layers[0]).back(), make_batches(layers[1]).back()};
  check_in_turns(trial, params, [&](const StateStep& step) {
    const Tensor& batch = batches.at(step.batch);
    const Index token = std::min(step.token, batch.shape()[0] - 1);
    loaded.at(step.layer)
        .check(token < 0 ? batch
                         : Tensor::from_grid(batch.dtype(), rows_at(batch.to_grid(), {token})));
  });
}

}  // namespace

std::vector<Property> linear_stress_properties() {
  return {
      {.id = "linear.exact",
       .summary = "where no step has anything to round, the output is exact",
       .cases = 24,
       .space = exact_cases,
       .check = at_extreme_values(linear_matches_reference)},
      {.id = "linear.batch_sizes",
       .summary = "every number of tokens at which a known kernel takes another path",
       .space = batch_cases,
       .check = at_extreme_values(linear_matches_reference)},
      {.id = "linear.sizes",
       .summary = "N or K is large, on each side of each power of two",
       .space = size_cases,
       .check = at_extreme_sizes(linear_matches_reference)},
      {.id = "linear.magnitudes",
       .summary = "outliers, zeros, and values and scales beyond float16's range",
       .cases = 24,
       .space = magnitude_cases,
       .check = at_extreme_values(linear_matches_reference)},
      {.id = "linear.state",
       .summary = "two layers in turn get small and large batches, and no output changes late",
       .cases = 6,
       .space = state_cases,
       .check = keeps_layers_apart},
  };
}

}  // namespace qc
