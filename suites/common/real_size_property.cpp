#include "suites/common/real_size_property.hpp"

#include <algorithm>
#include <memory>

#include <fmt/core.h>

#include "generators/layouts/encoder.hpp"

namespace qc {
namespace {

std::string described(Scheme scheme) {
  struct {
    Scheme& scheme;
    void fields(Fields& all) const { scheme_fields(all, scheme); }
  } alone{scheme};
  return to_string(Fields::write(alone));
}

std::string described(const Activation& activation) {
  std::string name = activation.kind == Activation::Kind::kGptOss
                         ? "that of gpt-oss"
                         : kActivationNames(activation.kind);
  if (activation.gate_cap != 0) return name + " under soft caps";
  if (activation.limit == 0) return name;
  return name + (activation.limits_after ? " with a limit after it" : " with a limit");
}

}  // namespace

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

std::vector<Index> layers_to_check(std::vector<Index> layers, Tier tier) {
  const Index wanted = Index{3} << static_cast<int>(tier);
  if (tier == Tier::kFull || std::ssize(layers) <= wanted) return layers;
  std::vector<Index> sample(wanted);
  for (Index i = 0; i < wanted; ++i)
    sample[i] = layers[i * (std::ssize(layers) - 1) / (wanted - 1)];
  return sample;
}

std::string checkpoint_parameter(const Scope& scope) {
  return std::filesystem::absolute(scope.checkpoint).lexically_normal().string();
}

int likeness(const Scheme& scheme, const Scheme& own) {
  int score = 0;
  for (const bool same :
       {scheme.layout == own.layout, scheme.weights.element == own.weights.element,
        scheme.weights.bits == own.weights.bits,
        scheme.weights.group_size == own.weights.group_size,
        scheme.weights.block_rows == own.weights.block_rows, scheme.activations == own.activations,
        scheme.weights.symmetric == own.weights.symmetric, scheme.act_order == own.act_order})
    score = 2 * score + (same ? 1 : 0);
  return score;
}

void note_scheme(const Scheme& used, const std::optional<Scheme>& own, Words& substitutions) {
  if (own && described(*own) == described(used)) return;
  std::string sentence = "the scheme is " + described(used);
  if (!own) {
    sentence += ", since the config names none that is known";
  } else if (described(own->weight_only()) == described(used)) {
    sentence = "the activations stay float, where the model quantizes them";
  } else {
    sentence += ", in place of the model's " + described(*own);
  }
  if (std::ranges::count(substitutions, sentence) == 0) substitutions.push_back(sentence);
}

void note_activation(const Activation& used, const RealBlock& own, Words& substitutions) {
  if (own.activation && described(*own.activation) == described(used)) return;
  substitutions.push_back(fmt::format(
      "the activation is {}, in place of the model's{}", described(used),
      own.activation ? ", which is " + described(*own.activation) : ", which is not known"));
}

void require_experts(const RealSizes& model) {
  if (model.experts == 0) throw Skip("the model has no routed experts");
}

}  // namespace qc
