#include "suites/common/real_size_property.hpp"

#include <memory>

#include <fmt/core.h>

namespace qc {

Property real_size_property(const RealSizeRecipe& recipe) {
  const auto space = [=](const Scope& scope) {
    const RealSizes model(scope.shapes_from);
    const std::unique_ptr<CaseSpace> small = recipe.base.space({scope.declaration});
    const Resizing resizing = recipe.resizing(model, scope);
    if (resizing.targets.empty()) throw Skip("the config gives the size of no such layer");
    return std::make_unique<ResizedSpace>(
        *small, resizing,
        [unsupported_reason = recipe.unsupported_reason, declaration = scope.declaration](
            const Params& params) { return !unsupported_reason(params, declaration); });
  };
  const auto check = [=](const Params& params, Trial& trial) {
    if (const auto unsupported_reason = recipe.unsupported_reason(params, trial.declaration()))
      throw Skip("not declared: " + *unsupported_reason);
    (recipe.check ? recipe.check : recipe.base.check)(params, trial);
  };
  return {.id = recipe.id,
          .summary = recipe.summary,
          .cases = 1,
          .space = space,
          .check = check,
          .input = Input::kModelConfig};
}

std::vector<Index> real_token_counts(Tier tier) {
  std::vector<Index> counts{1, 33, 257, 2049, 8193};
  counts.resize(2 + static_cast<std::size_t>(tier));
  return counts;
}

std::vector<Resizing::Target> linear_targets(
    const RealSizes& model, const std::vector<Index>& token_counts,
    const std::function<Params(const LinearSize&, Index)>& changes) {
  std::vector<Resizing::Target> targets;
  for (const LinearSize& linear : model.linears) {
    targets.push_back({fmt::format("{} {}x{}", linear.name, linear.outputs, linear.inputs)});
    for (const Index tokens : token_counts)
      targets.back().changes.push_back(changes(linear, tokens));
  }
  return targets;
}

void require_experts(const RealSizes& model) {
  if (model.experts == 0) throw Skip("the model has no routed experts");
}

}  // namespace qc
