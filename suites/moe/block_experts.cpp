// Routed products with GGUF's block-quantized weights.

#include <algorithm>

#include "generators/cases/moe/data.hpp"
#include "generators/space/product_space.hpp"
#include "suites/common/block_products.hpp"
#include "suites/common/real_size_property.hpp"
#include "suites/moe/properties.hpp"

namespace qc {
namespace {

using Sizes = std::vector<Index>;

Routing routing_of(const Params& params) {
  if (params.size("top_k") > params.size("experts"))
    throw InputError("the parameter 'top_k' is above 'experts'");
  return make_routing(RoutingKind::kRandom, params.size("tokens"), params.size("experts"),
                      params.size("top_k"), Random(params.seed()).fork("routing"));
}

std::unique_ptr<CaseSpace> routed_cases(const KquantSupport& support,
                                        std::vector<ProductSpace::Axis> axes,
                                        const ProductSpace::Filter& valid) {
  axes.emplace_back("dtype", support.dtypes);
  axes.emplace_back("tokens", Sizes{1, 5, 2 * support.tile_m + 5});
  axes.emplace_back("experts", Sizes{1, 2, 5});
  axes.emplace_back("top_k", Sizes{1, 2, 3});
  std::vector<UnionSpace::Edge> full_tiles;
  full_tiles.reserve(support.types.size());
  for (const std::string& type : support.types) {
    full_tiles.push_back({type + " with a tile of slots for an expert", [=](const Params& params) {
                            return params.text("type") == type && params.size("experts") > 1 &&
                                   params.size("tokens") * params.size("top_k") >=
                                       support.tile_m * params.size("experts");
                          }});
  }
  return std::make_unique<UnionSpace>(
      ProductSpace(std::move(axes),
                   [=](const Params& params) {
                     return params.size("top_k") <= params.size("experts") && valid(params);
                   }),
      std::move(full_tiles));
}

std::unique_ptr<CaseSpace> matmul_id_cases(const Scope& scope) {
  scope.declaration.require({"kquant.matmul_id"});
  const KquantSupport support(scope.declaration);
  const Index n = ceil_div(kLeastCells, support.tile_n) * support.tile_n;
  return routed_cases(support,
                      {{"type", support.types},
                       {"outputs", Sizes{n, 3 * n + 2}},
                       {"inputs", widths(support, {96, 256, 512})},
                       {"data", Words{"on-grid", "dense"}},
                       {"row_for_each_slot", std::vector{false, true}}},
                      whole_blocks);
}

void matmul_id_matches(const Params& params, Trial& trial) {
  MatmulCase matmul = MatmulCase::from(params);
  if (params.flag("row_for_each_slot")) matmul.tokens *= params.size("top_k");
  check_matmul_id(trial, matmul.stacked_weights(params.size("experts")), matmul.input(),
                  routing_of(params).experts);
}

std::unique_ptr<CaseSpace> experts_cases(const Scope& scope) {
  scope.declaration.require({"kquant.experts"});
  const KquantSupport support(scope.declaration);
  const Sizes sizes =
      widths(support, scope.tier == Tier::kQuick ? Sizes{96, 256} : Sizes{96, 256, 512});
  return routed_cases(
      support,
      {{"type", support.types},
       {"down_type", support.types},
       {"hidden", sizes},
       {"intermediate", sizes}},
      [](const Params& params) {
        return params.size("hidden") % block_type(params.text("type")).values == 0 &&
               params.size("intermediate") % block_type(params.text("down_type")).values == 0;
      });
}

void experts_match(const Params& params, Trial& trial) {
  const Random random(params.seed());
  const Index hidden = params.size("hidden");
  const Index units = params.size("intermediate");
  const BlockType& type = generated_block_type(params.text("type"));
  const BlockType& down_type = generated_block_type(params.text("down_type"));
  BlockExperts weights;
  for (Index expert = 0; expert < params.size("experts"); ++expert) {
    weights.gate.push_back(make_blocks(type, units, hidden, random.fork("gate", expert)));
    weights.up.push_back(make_blocks(type, units, hidden, random.fork("up", expert)));
    weights.down.push_back(make_blocks(down_type, hidden, units, random.fork("down", expert)));
  }
  // On the grid, the first quantization is exact, which leaves the bound to the second.
  const Tensor input = make_input(InputKind::kOnGrid, params.dtype(), params.size("tokens"), hidden,
                                  random.fork("input"));
  check_experts(trial, weights, input, routing_of(params));
}

/// Every expert has weights of its own, so the matrices are given few outputs.
Resizing matmul_id_resizing(const RealSizes& model, const Scope& scope) {
  require_experts(model);
  Resizing result{{{"up_proj"}, {"down_proj"}},
                  {{"experts", model.top_k}, {"tokens", Index{1}}, {"inputs", kSuperBlock}}};
  for (const Index tokens : real_token_counts(std::min(scope.tier, Tier::kStandard))) {
    for (const bool down : {false, true}) {
      result.targets[down ? 1 : 0].changes.push_back(
          {{"experts", model.experts},
           {"top_k", model.top_k},
           {"tokens", tokens},
           {"outputs", kFewOutputs},
           {"inputs", down ? model.expert_width : model.hidden},
           {"row_for_each_slot", down}});
    }
  }
  return result;
}

}  // namespace

std::vector<Property> block_expert_properties() {
  const Property matmul_id{.id = "kquant.matmul_id",
                           .summary = "each slot is multiplied by its own expert's matrix",
                           .cases = 24,
                           .space = matmul_id_cases,
                           .check = matmul_id_matches};
  return {matmul_id,
          {.id = "kquant.experts",
           .summary = "stacked experts give the reference's output, up to the top-k sum",
           .cases = 12,
           .space = experts_cases,
           .check = experts_match},
          gguf_experts_property(),
          real_size_property({"kquant.real_matmul_id", matmul_id,
                              "a real model's number of experts, and their rows' length",
                              matmul_id_resizing, unless_whole_blocks})};
}

}  // namespace qc
