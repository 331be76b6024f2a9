// The whole path on a checkpoint that the user gives.

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "suites/common/real_size_property.hpp"
#include "suites/common/layer_under_test.hpp"
#include "suites/moe/properties.hpp"
#include "suites/moe/real_layers.hpp"

namespace qc {
namespace {

void matches_reference(const Params& params, Trial& trial) {
  const Checkpoint checkpoint(params.text("checkpoint"));
  const MoeLayer layer(checkpoint, params.integer("layer"));
  MoeCase moe_case = case_of(layer, {params.size("tp"), params.size("ep")});
  moe_case.tokens = params.size("tokens");
  moe_case.seed = params.seed();
  require_even_split(moe_case);
  const MoeSupport support = moe_support(trial.declaration());
  if (layer.quantizes_activations() &&
      !support.can_be_judged_in({.activations = Activations::kDynamic}))
    throw Skip(kActivationsNotJudged);
  std::optional<std::string> objection = objection_to(checkpoint, layer);
  if (!objection) objection = support.objection_to(moe_case);
  const LayerSource source{checkpoint.directory(), params.integer("layer"), layer.block(),
                           layer.experts()};
  trial.allow_refusal_if(objection, [&] {
    LayerUnderTest(trial, source, moe_case.parallelism)
        .check_sample(make_tokens(moe_case), moe_case.seed);
  });
}

std::vector<Index> token_counts(Tier tier) {
  std::vector<Index> counts{1, 5, 16};
  if (tier > Tier::kQuick) counts.push_back(real_token_counts(tier).back());
  return counts;
}

std::unique_ptr<CaseSpace> cases(const Scope& scope) {
  const Checkpoint checkpoint(scope.checkpoint);
  const std::vector<Index> layers = layers_to_check(checkpoint, scope.tier);
  if (layers.empty()) throw InputError(scope.checkpoint, "has no layer with routed experts");
  // Reading each layer now reports a damaged file before anything runs.
  std::vector<MoeLayer> opened;
  opened.reserve(layers.size());
  for (const Index layer : layers) opened.push_back(layer_to_check(checkpoint, layer));

  require_whole_path(scope.declaration);
  const MoeSupport support = moe_support(scope.declaration);
  // Past the first, only the splits that every layer takes: a refusal would check nothing.
  const auto splits = [&](std::vector<Index> sizes, Index Parallelism::* kind) {
    std::erase_if(sizes, [&, first = sizes.front()](Index size) {
      Parallelism parallelism{support.tp.front(), support.ep.front()};
      parallelism.*kind = size;
      return size != first && std::ranges::any_of(opened, [&](const MoeLayer& layer) {
               return parallelism.ep > std::ssize(layer.experts()) ||
                      support.objection_to(case_of(layer, parallelism));
             });
    });
    return sizes;
  };
  return std::make_unique<ProductSpace>(std::vector<ProductSpace::Axis>{
      checkpoint_axis(scope),
      {"layer", layers},
      {"tokens", token_counts(scope.tier)},
      {"tp", splits(support.tp, &Parallelism::tp)},
      {"ep", splits(support.ep, &Parallelism::ep)},
  });
}

}  // namespace

Property moe_checkpoint_property() {
  return {.id = "moe.checkpoint",
          .summary = "a real checkpoint's experts give the reference's output",
          .cases = 12,
          .space = cases,
          .check = matches_reference,
          .input = Input::kSafetensors};
}

}  // namespace qc
