#include <algorithm>
#include <iterator>

#include "suites/harness/check/catalogue.hpp"
#include "suites/moe/properties.hpp"

namespace qc {
namespace {

Suite moe_suite() {
  std::vector<Property> properties = moe_whole_path_properties();
  properties.push_back(moe_extras_property());
  properties.push_back(moe_damaged_property());
  properties.push_back(moe_processing_property());
  properties.push_back(moe_route_property());
  std::ranges::move(moe_stage_properties(), std::back_inserter(properties));
  properties.push_back(moe_checkpoint_property());
  add_moe_real_size_property(properties);
  return {"moe",
          "a quantized MoE layer, from the checkpoint to the top-k sum, and each stage",
          properties,
          {"act_order",  "bits",    "block_rows",  "checkpoint",     "data",
           "dtype",      "ep",      "experts",     "extra",          "files",
           "group_size", "groups",  "hidden",      "intermediate",   "layer",
           "layout",     "padding", "renormalize", "routed_scaling", "routing",
           "seed",       "stacked", "symmetric",   "ties",           "tokens",
           "top_k",      "tp"}};
}

const RegisteredSuite kRegistered(moe_suite);

}  // namespace

MoeSupport moe_support(const Declaration& declaration) {
  // The one-call form has no ranks.
  const bool has_ranks = declaration.offers("moe.load");
  return {
      .dtypes = declaration.dtypes("moe"),
      .layouts = declaration.words("moe.layouts"),
      .features = declaration.words("moe.features"),
      .group_sizes = declaration.integers("moe.group_sizes"),
      .tp = has_ranks ? declaration.integers("moe.tp") : std::vector<Index>{1},
      .ep = has_ranks ? declaration.integers("moe.ep") : std::vector<Index>{1},
      .size_multiple = declaration.integer("moe.size_multiple"),
      .tile_m = declaration.integer("moe.tile_m"),
      .tile_n = declaration.integer("moe.tile_n"),
      .tile_k = declaration.integer("moe.tile_k"),
      .bits = declaration.integers("moe.bits"),
      .tp_with_ep = declaration.words("moe.tp_with_ep").front() == "yes",
      .uneven_ep = declaration.words("moe.ep_split").front() == "any",
  };
}

void require_extra(const MoeSupport& support, MoeExtra extra) {
  if (!support.takes(extra))
    throw Skip("the feature " + kMoeExtraNames(extra) + " is not declared");
}

std::unique_ptr<CaseSpace> declared_moe_cases(const Scope& scope, const MoeFocus& focus,
                                              bool (*applies_to)(const Encoder&)) {
  MoeSupport support = moe_support(scope.declaration);
  support.validate();
  std::erase_if(support.layouts, [&](const std::string& layout) {
    return applies_to != nullptr && !applies_to(encoder_of(layout));
  });
  if (support.layouts.empty()) throw Skip("it applies to no declared layout");
  if (support.schemes().empty()) {
    const Scheme& plainest = encoder_of(support.layouts.front()).schemes.front();
    throw Skip(support.can_be_judged_in(plainest) ? "no declared layout has a declared group size"
                                                  : kActivationsNotJudged);
  }
  return declared_moe_cases(support, scope.tier, focus);
}

std::string describe_moe_case(const Params& params) {
  return to_string(MoeCase::from(params));
}

}  // namespace qc
