#include "suites/common/real_size_property.hpp"

#include <algorithm>
#include <memory>

#include <fmt/core.h>

#include "references/base/limits.hpp"
#include "references/formats/layouts/decoder.hpp"

namespace qc {
namespace {

// Well above any real model, and low enough that a mistyped config cannot fill the disk.
constexpr Index kWidest = 1 << 17;
constexpr Index kMostHeads = 1024;
constexpr Index kLargestMatrix = Index{1} << 30;
constexpr Index kLargestProjection = Index{1} << 34;

std::optional<Scheme> first_scheme_in(const JsonView& quantization) {
  if (!quantization.present()) return std::nullopt;
  for (const JsonView& entry : scheme_entries(quantization)) {
    const std::optional<Scheme> scheme = scheme_of(quantization, entry);
    if (scheme && scheme->quantized()) return scheme;
  }
  return std::nullopt;
}

}  // namespace

RealSizes::RealSizes(const std::filesystem::path& path) {
  using enum ModelSpec::Size;
  const ModelConfig config(path);
  const ModelSpec spec(config);
  hidden = spec.required(kHidden, kWidest);
  for (const ModelSpec::Size size : {kHeads, kKeyValueHeads, kHead, kDenseWidth, kKeyValueRank}) {
    if (spec.setting(size).present()) spec.required(size, size == kHeads ? kMostHeads : kWidest);
  }
  for (const ModelSpec::Size size : {kQueryRank, kRotaryHead, kPlainHead, kValueHead}) {
    if (spec.setting(size).present()) spec.setting(size).integer_in(0, kWidest);
  }
  std::vector<LinearSize> all = spec.attention();
  const auto add_block = [&](const std::string& prefix, Index width) {
    all.push_back({prefix + "up_proj", width, hidden});
    all.push_back({prefix + "down_proj", hidden, width});
  };
  if (spec.size(kDenseWidth) != 0) add_block("", spec.size(kDenseWidth));
  if (spec.setting(kExperts).integer_or(0) != 0) {
    experts = spec.required(kExperts, limits::kGeneratedExperts);
    top_k = spec.required(kTopK, experts);
    expert_width = spec.required(kExpertWidth, kWidest);
    if (experts * expert_width * hidden > kLargestProjection)
      spec.setting(kExperts).reject("makes a layer that is too large to generate");
    add_block("expert ", expert_width);
  }

  for (const LinearSize& linear : all) {
    if (linear.outputs * linear.inputs > kLargestMatrix) {
      spec.setting(kHidden).reject(fmt::format("makes {} {} by {}, which is too large to generate",
                                               linear.name, linear.outputs, linear.inputs));
    }
    const auto same = [&](const LinearSize& other) {
      return other.outputs == linear.outputs && other.inputs == linear.inputs;
    };
    if (std::ranges::none_of(linears, same)) linears.push_back(linear);
  }
  dtype = dtype_named(config.dtype_name().text_or(""));
  scheme = first_scheme_in(config.quantization());
}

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

void require_experts(const RealSizes& model) {
  if (model.experts == 0) throw Skip("the model has no routed experts");
}

}  // namespace qc
