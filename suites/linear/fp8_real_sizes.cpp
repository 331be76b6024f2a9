// The GEMMs and the MoE layer at a real model's sizes.

#include <algorithm>

#include <fmt/core.h>

#include "generators/cases/linear/gemm_data.hpp"
#include "generators/cases/linear/shuffles.hpp"
#include "generators/cases/quantize/spaces.hpp"
#include "suites/common/fp8_support.hpp"
#include "suites/moe/quantized_layer.hpp"
#include "suites/common/real_size_property.hpp"

namespace qc {
namespace {

/// Tokens may share a scale, so none can be left out of the reference, and batches stay small.
std::vector<Index> token_counts(Tier tier) {
  return real_token_counts(std::min(tier, Tier::kStandard));
}

Resizing gemm_resizing(const RealSizes& model, const Scope& scope) {
  const auto changes = [](const LinearSize& linear, Index tokens) {
    return Params{{"rows", tokens},
                  {"groups", ceil_div(linear.inputs, kGemmBlock)},
                  {"tail", linear.inputs % kGemmBlock},
                  {"outputs", linear.outputs}};
  };
  return {linear_targets(model, token_counts(scope.tier), changes),
          {{"rows", Index{2}}, {"groups", Index{2}}, {"outputs", kGemmBlock}}};
}

std::optional<std::string> gemm_objection(const Params& params, const Declaration& declaration) {
  const std::string& operation = params.text("gemm");
  const Fp8Support support = fp8_support(declaration, operation);
  const Index tail = params.integer("tail");
  const Index outputs = params.size("outputs");
  if (tail == 0 && outputs % kGemmBlock == 0) return std::nullopt;
  if (!support.has("short-groups")) return "short-groups";
  const bool shuffles = tail % kShuffledByteMultiple == 0 && outputs % kShuffledRowMultiple == 0;
  if (operation == kShuffledGemm && !shuffles) return "sizes that cannot be shuffled";
  if (tail % support.size_multiple == 0 && outputs % support.size_multiple == 0)
    return std::nullopt;
  return fmt::format("sizes that are not multiples of {}", support.size_multiple);
}

Resizing moe_resizing(const RealSizes& model, const Scope& scope) {
  require_experts(model);
  const QuantizedMoeSupport support = quantized_moe_support(scope.declaration);
  const Index tp = support.tp.front();
  const Index ep = support.ep.front();
  Resizing result{.least = {{"experts", ceil_div(model.top_k, ep) * ep},
                            {"hidden", kGemmBlock},
                            {"rank_intermediate", kGemmBlock},
                            {"tokens", Index{1}}}};
  for (const Index tokens : token_counts(scope.tier)) {
    const Params changes{{"experts", model.experts},
                         {"top_k", model.top_k},
                         {"hidden", model.hidden},
                         {"rank_intermediate", ceil_div(model.expert_width, tp)},
                         {"tokens", tokens},
                         {"tp", tp},
                         {"ep", ep}};
    result.targets.push_back({fmt::format("tokens {}", tokens), {changes}});
  }
  if (model.scheme) {
    result.preferred = {{"layout", model.scheme->layout},
                        {"scales", kScaleUnitNames(scale_unit_of(*model.scheme))}};
  }
  return result;
}

std::optional<std::string> moe_objection(const Params& params, const Declaration& declaration) {
  const QuantizedMoeSupport support = quantized_moe_support(declaration);
  try {
    return objection_to(QuantizedMoeCase::from(params).layer, support);
  } catch (const InputError&) {
    return fmt::format("sizes that are not whole groups of {}", params.text("layout"));
  }
}

}  // namespace

void add_fp8_real_size_properties(std::vector<Property>& properties) {
  for (const RealSizeRecipe& recipe : {
           RealSizeRecipe{"fp8.real_gemm", kPlainGemm,
                          "the block-scaled GEMM at each size of a real model's linear modules",
                          gemm_resizing, gemm_objection},
           RealSizeRecipe{"fp8.real_gemm_shuffled", kShuffledGemm,
                          "the same, with shuffled weights", gemm_resizing, gemm_objection},
           RealSizeRecipe{"fp8.real_moe", "fp8.moe", "a w8a8 or w4a4 layer of a real model's sizes",
                          moe_resizing, moe_objection},
       }) {
    add_real_size_property(properties, recipe);
  }
}

}  // namespace qc
