#include "suites/common/real_sizes.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "references/base/input_error.hpp"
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

/// `shared` is the shared experts' down projection, if the plan has one.
RealBlock block_of(const ModelSpec& spec, Index layer, const PlannedLinear* shared,
                   Index expert_width) {
  RealBlock block{.id = spec.id(), .shared_width = shared == nullptr ? 0 : shared->inputs};
  if (spec.family() == nullptr || !spec.family()->has_experts()) return block;
  const BlockSpec settings(spec, layer);
  block.family = spec.family();
  block.activation = if_understood([&] { return settings.activation(); });
  block.router = if_understood([&] { return settings.router(); });
  block.has_choice_bias = block.router && settings.has_choice_bias();
  if (shared == nullptr) block.shared_width = expert_width;
  if (!settings.has_shared_experts()) block.shared_width = 0;
  return block;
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
  block = block_of(spec, layer, with_experts->find(Block::kShared, "down_proj"), expert_width);
  expert_scheme = scheme_of_experts(config, layer, scheme);
}

}  // namespace qc
