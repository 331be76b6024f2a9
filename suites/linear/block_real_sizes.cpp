// The products at a real model's sizes.

#include <algorithm>

#include "suites/common/real_size_property.hpp"
#include "suites/common/kquant_properties.hpp"
#include "suites/common/block_products.hpp"

namespace qc {
namespace {

/// No case shrinks to fewer outputs: they might all lie within their bounds of zero.
constexpr Index kFewOutputs = 48;

Resizing matmul_resizing(const RealSizes& model, const Scope& scope) {
  const auto changes = [](const LinearSize& linear, Index tokens) {
    return Params{{"tokens", tokens}, {"outputs", linear.outputs}, {"inputs", linear.inputs}};
  };
  return {linear_targets(model, real_token_counts(std::min(scope.tier, Tier::kStandard)), changes),
          {{"tokens", Index{1}}, {"outputs", kFewOutputs}, {"inputs", kSuperBlock}}};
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

std::optional<std::string> objection(const Params& params, const Declaration& /*declaration*/) {
  if (params.size("inputs") % block_type(params.text("type")).values == 0) return std::nullopt;
  return "a type whose blocks fit these rows";
}

}  // namespace

void add_kquant_real_size_properties(std::vector<Property>& properties) {
  add_real_size_property(properties, {"kquant.real_matmul", "kquant.matmul",
                                      "a product at each size of a real model's linear modules",
                                      matmul_resizing, objection});
  add_real_size_property(properties, {"kquant.real_matmul_id", "kquant.matmul_id",
                                      "a real model's number of experts, and their rows' length",
                                      matmul_id_resizing, objection});
}

}  // namespace qc
