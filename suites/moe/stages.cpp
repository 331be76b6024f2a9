// Each kernel of the path alone, on exact inputs. The bounds are tighter than the whole path's.

#include <algorithm>
#include <cmath>

#include "generators/space/product_space.hpp"
#include "suites/common/generated_layer.hpp"
#include "suites/common/layer_mistakes.hpp"
#include "suites/moe/properties.hpp"
#include "suites/moe/stage_mistakes.hpp"

namespace qc {
namespace {

MoeReference reference_for(const Params& params, const Trial& trial) {
  return {params.dtype(), trial.declaration().numerics("moe")};
}

Grid<double> run_stage(Trial& trial, Call call, const Tensor& input, const Estimates& expected) {
  call.input("input", input).output("output", input.dtype(), {expected.rows(), expected.cols()});
  return trial.invoke(call).outputs.at("output").to_grid();
}

void check_gemm(const Params& params, Trial& trial, bool first_gemm) {
  const MoeCase moe_case = MoeCase::from(params);
  const LayerSource source = write_layer(trial, moe_case, make_experts(moe_case));
  const auto [hidden_states, routing] = make_tokens(moe_case);
  const MoeReference reference = reference_for(params, trial);
  const Tensor input = first_gemm
                           ? hidden_states
                           : Random(moe_case.seed)
                                 .fork("activated")
                                 .normal_tensor(moe_case.dtype, {moe_case.tokens * moe_case.top_k,
                                                                 moe_case.rank_intermediate()});

  for (const Shard& shard : shards_of(source.experts, moe_case.parallelism)) {
    const auto is_local = [&](Index expert) { return shard.experts.contains(expert); };
    if (std::ranges::none_of(routing.experts.cells(), is_local)) continue;
    const auto product = [&, &chosen = routing](const std::vector<Expert>& experts) {
      return first_gemm ? reference.gate_up(experts, input.to_grid(), chosen, shard)
                        : reference.down(experts, input.to_grid(), chosen, shard);
    };
    const Estimates expected = product(source.experts);
    Call call(first_gemm ? "moe.gate_up" : "moe.down",
              load_rank(trial, source, moe_case.parallelism, shard));
    call.input("topk_ids", Tensor::from_grid(DType::kI32, routing.experts));
    trial.expect_within(run_stage(trial, call, input, expected), expected,
                        {"output", "slot", "column"},
                        grouped_gemm_hypotheses(source.experts, routing, product));
  }
}

void check_activation(const Params& params, Trial& trial) {
  const Activation activation = params.has("extra")
                                    ? activation_of(kMoeExtraNames.parse(params.text("extra")))
                                    : Activation{};
  Call call("moe.activation");
  set_activation(call, activation);
  Random random(params.seed());
  const Index units = params.size("intermediate");
  const Index gates = activation.gated() ? units : 0;
  // Every eighth gate lies far out, where exp overflows float16, or float32 too.
  const Tensor input =
      Tensor::generate(params.dtype(), {params.size("tokens"), gates + units}, [&](Index i) {
        const bool far_gate = i % (gates + units) < gates && random.below(8) == 0;
        return random.normal() * (far_gate ? 40 : 2);
      });
  const MoeReference reference = reference_for(params, trial);
  const Estimates expected = reference.activation(input.to_grid(), activation);
  trial.expect_within(run_stage(trial, call, input, expected), expected, {"output", "slot", "unit"},
                      activation_hypotheses(reference, input, activation));
}

void check_reduce(const Params& params, Trial& trial) {
  const Random random(params.seed());
  const Index tokens = params.size("tokens");
  const Index top_k = params.size("top_k");
  const Grid<double> weights =
      make_routing(RoutingKind::kRandom, tokens, top_k, top_k, random.fork("routing")).weights;
  const Tensor input =
      random.fork("outputs").normal_tensor(params.dtype(), {tokens * top_k, params.size("hidden")});
  const MoeReference reference = reference_for(params, trial);
  const Estimates expected = reference.reduce(input.to_grid(), weights);
  const Call call =
      Call("moe.reduce").input("topk_weights", Tensor::from_grid(DType::kF32, weights));
  trial.expect_within(run_stage(trial, call, input, expected), expected, kMoeOutput,
                      reduction_hypotheses(reference, input, weights));
}

using Axes = std::vector<ProductSpace::Axis>;
using Sizes = std::vector<Index>;

/// On and beside the widths of a wave and of a block, in the declared multiple.
Sizes widths(const Declaration& declaration) {
  return rounded_up({32, 64, 65, 255, 257, 1025}, moe_support(declaration).size_multiple);
}

Axes activation_axes(const Declaration& declaration) {
  using enum MoeExtra;
  const MoeSupport support = moe_support(declaration);
  std::vector<std::string> extras;
  for (const MoeExtra extra : {kNone, kGelu, kGeluTanh, kRelu2, kSwigluLimit}) {
    if (support.takes(extra)) extras.push_back(kMoeExtraNames(extra));
  }
  return {{"intermediate", widths(declaration)}, {"extra", extras}};
}

Property gemm_property(const std::string& operation, const std::string& summary, bool first_gemm) {
  const auto cases = [=](const Scope& scope) {
    require_on_loaded_layer(scope.declaration, operation);
    // These stages have no biases, which gpt-oss needs.
    return declared_moe_cases(scope, {}, [](const Encoder& encoder) {
      return encoder.expert_storage != ExpertStorage::kStacked;
    });
  };
  return {
      .id = operation,
      .summary = summary,
      .cases = 12,
      .space = cases,
      .check = [=](const Params& params, Trial& trial) { check_gemm(params, trial, first_gemm); }};
}

Property weightless_property(const std::string& operation, const std::string& summary,
                             void (*check)(const Params&, Trial&),
                             Axes (*axes_for)(const Declaration&)) {
  const auto cases = [=](const Scope& scope) {
    scope.declaration.require({operation});
    Axes axes = axes_for(scope.declaration);
    axes.emplace_back("tokens", Sizes{1, 2, 33});
    axes.emplace_back("dtype", scope.declaration.dtypes("moe"));
    return std::make_unique<ProductSpace>(std::move(axes));
  };
  return {.id = operation, .summary = summary, .cases = 12, .space = cases, .check = check};
}

}  // namespace

std::vector<Property> moe_stage_properties() {
  return {
      gemm_property("moe.gate_up", "the first grouped GEMM", true),
      weightless_property("moe.activation", "SiLU and multiply, and the other activations",
                          check_activation, activation_axes),
      gemm_property("moe.down", "the second grouped GEMM", false),
      weightless_property("moe.reduce", "the weighted top-k sum", check_reduce,
                          [](const Declaration& declared) -> Axes {
                            return {{"hidden", widths(declared)}, {"top_k", Sizes{1, 2, 3, 8}}};
                          }),
  };
}

}  // namespace qc
