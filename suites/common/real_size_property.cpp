#include "suites/common/real_size_property.hpp"

#include <algorithm>
#include <memory>

#include <fmt/core.h>

#include "generators/layouts/encoder.hpp"
#include "references/base/limits.hpp"
#include "references/base/text.hpp"
#include "references/formats/layouts/decoder.hpp"
#include "references/formats/methods/selection.hpp"
#include "references/model/block_spec.hpp"
#include "references/model/layer_plan.hpp"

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

template <class Read>
auto if_understood(const Read& read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const InputError&) {
    return std::nullopt;
  }
}

/// Adds a module's size, unless it is there already or the config does not tell it.
void add_if_new(const PlannedLinear& linear, const ModelSpec& spec,
                std::vector<LinearSize>& sizes) {
  const auto same = [&](const LinearSize& other) {
    return other.outputs == linear.outputs && other.inputs == linear.inputs;
  };
  if (linear.outputs == 0 || linear.inputs == 0 || std::ranges::any_of(sizes, same)) return;
  if (linear.outputs > kLargestMatrix / linear.inputs) {
    throw InputError(spec.settings().file(),
                     fmt::format("its sizes make {} {} by {}, which is too large to generate",
                                 linear.name, linear.outputs, linear.inputs));
  }
  const char* owner = linear.block == Block::kExpert   ? "expert "
                      : linear.block == Block::kShared ? "shared "
                                                       : "";
  sizes.push_back({owner + std::string(linear.name), linear.outputs, linear.inputs});
}

/// A config may give the routed experts a scheme of their own, under any of the usual names. They
/// otherwise have its `first`.
std::optional<Scheme> scheme_of_experts(const ModelConfig& config, Index layer,
                                        const std::optional<Scheme>& first) {
  if (!config.quantization().present()) return std::nullopt;
  std::vector<std::string> names;
  for (const std::string_view model : split("model model.language_model backbone", ' ')) {
    for (const std::string_view block : split("mlp. block_sparse_moe. feed_forward. mixer.", ' ')) {
      for (const char* end : {"", ".0.down_proj", ".0.w2"})
        names.push_back(fmt::format("{}.layers.{}.{}experts{}", model, layer, block, end));
    }
  }
  const auto decided = if_understood([&] {
    ModuleSelection selection(config, [](const std::string&) {});
    const Decision decision = selection.decide(names, "Linear", false, true);
    return decision.quantizes() ? decision.rules.front()->scheme : first;
  });
  return decided.value_or(first);
}

RealBlock block_of(const ModelSpec& spec, Index layer) {
  RealBlock block{.id = spec.id()};
  if (spec.family() == nullptr || !spec.family()->has_experts()) return block;
  const BlockSpec settings(spec, layer);
  block.family = spec.family();
  block.activation = if_understood([&] { return settings.activation(); });
  block.router = if_understood([&] { return settings.router(); });
  block.has_choice_bias = block.router && settings.has_choice_bias();
  return block;
}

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

RealSizes::RealSizes(const std::filesystem::path& path) {
  using enum ModelSpec::Size;
  const ModelConfig config(path);
  const ModelSpec spec(config);
  spec.required(kHidden, kWidest);
  // The plan takes a size that it cannot use for absent, which would leave its modules out.
  for (const ModelSpec::Size size : {kHeads, kKeyValueHeads, kHead, kDenseWidth, kKeyValueRank,
                                     kQueryRank, kRotaryHead, kPlainHead, kValueHead}) {
    const JsonView& given = spec.setting(size);
    if (given.present() && !given.is_list())
      given.integer_in(0, size == kHeads ? kMostHeads : kWidest);
  }
  dtype = dtype_named(config.dtype_name().text_or(""));
  scheme = first_scheme_in(config.quantization());

  // A config that was written by hand may not count its layers.
  const ModelPlan plan(spec, spec.size(kFirstDenseLayers) + 1);
  const LayerPlan* with_experts = nullptr;
  for (const LayerPlan& layer : plan.layers) {
    for (const PlannedLinear& linear : layer.linears) add_if_new(linear, spec, linears);
    if (layer.has(Block::kExpert)) with_experts = &layer;
  }
  hidden = spec.hidden();
  // The plan leaves these out, since no rank splits them.
  if (spec.has_latent_attention()) {
    const Index keys = spec.size(kKeyValueRank) + spec.size(kRotaryHead);
    add_if_new({Block::kAttention, "kv_a_proj", keys, hidden}, spec, linears);
    add_if_new({Block::kAttention, "q_a_proj", spec.size(kQueryRank), hidden}, spec, linears);
  }
  if (with_experts == nullptr) {
    if (spec.setting(kExperts).integer_or(0) != 0)
      spec.required(kExperts, limits::kGeneratedExperts);
    return;
  }

  experts = spec.required(kExperts, limits::kGeneratedExperts);
  const JsonView& choices = spec.setting(kTopK);
  top_k = choices.size() != 0 ? choices.items().back().integer_in(1, experts)
                              : spec.required(kTopK, experts);
  const PlannedLinear& down = *with_experts->find(Block::kExpert, "down_proj");
  hidden = down.outputs;
  expert_width = down.inputs != 0 ? down.inputs : spec.required(kExpertWidth, kWidest);
  if (experts * expert_width * hidden > kLargestProjection)
    spec.setting(kExperts).reject("makes a layer that is too large to generate");

  const Index layer = with_experts - plan.layers.data();
  block = block_of(spec, layer);
  expert_scheme = scheme_of_experts(config, layer, scheme);
  const PlannedLinear* shared = with_experts->find(Block::kShared, "down_proj");
  if (block.family == nullptr ? shared != nullptr : BlockSpec(spec, layer).has_shared_experts())
    block.shared_width = shared == nullptr ? expert_width : shared->inputs;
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
