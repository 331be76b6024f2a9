#include "references/model/moe_layer.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "references/base/input_error.hpp"
#include "references/formats/methods/method.hpp"
#include "references/model/dense_layer.hpp"
#include "references/model/moe_block.hpp"

namespace qc {
namespace {

/// What some blocks apply after the sum over the routed experts, besides shared experts.
constexpr std::string_view kLaterParts = "shared_expert_gate post_mlp_layernorm";

/// Some layouts keep a module's settings as JSON in a tensor of bytes, whose length then varies.
bool may_be_text(const Tensor& tensor) {
  return tensor.dtype() == DType::kU8 && tensor.shape().size() == 1;
}

}  // namespace

Tensor stack_over_experts(std::vector<Tensor> tensors) {
  const Index longest = std::ranges::max(tensors, {}, &Tensor::size).size();
  for (Tensor& text : tensors) {
    if (!may_be_text(text) || text.size() == longest) continue;
    text = Tensor::generate(DType::kU8, {longest},
                            [&](Index i) { return i < text.size() ? text.at(i) : ' '; });
  }
  return stack(tensors);
}

MoeLayer::MoeLayer(const Checkpoint& checkpoint, Index layer, std::optional<Activation> activation)
    : block_(checkpoint, layer), model_(checkpoint.config()), layer_(layer) {
  const BlockSpec spec(model_, layer);
  require_known_settings(checkpoint.quantization_config());
  stored_ = read_routed_experts(block_, spec, activation ? *activation : spec.activation());
  require_usual_form(spec);
  for (const std::string& name : block_.unread()) {
    if (!block_.is_among(kRouterParts, name) && !block_.is_among(kSharedModules, name) &&
        !block_.is_among(kLaterParts, name))
      block_.reject_unread(name);
  }
}

DType MoeLayer::dtype() const {
  return float_type_of(block_.checkpoint());
}

Index MoeLayer::top_k() const {
  return std::min(BlockSpec(model_, layer_).top_k(), std::ssize(experts()));
}

std::vector<InputScale> MoeLayer::input_scales(bool of_down) const {
  Range projections = experts().front().activation.gated() ? Range{0, 2} : Range{1, 1};
  if (of_down) projections = {2, 1};
  std::vector<InputScale> scales;
  for (Index expert = 0; expert < std::ssize(experts()); ++expert) {
    for (Index which = projections.first; which < projections.end(); ++which)
      scales.push_back(input_scale_of(module(expert, which), scheme()));
  }
  return scales;
}

TensorMap MoeLayer::stacked_tensors() const {
  const Checkpoint& checkpoint = block_.checkpoint();
  TensorMap result;
  if (stacked()) {
    const std::string prefix = block_.full_name(stored_.prefix);
    for (const std::string& name : checkpoint.names_starting_with(prefix))
      result.emplace(name.substr(prefix.size()), checkpoint.tensor(name));
    return result;
  }
  for (std::size_t projection = 0; projection < kProjections.size(); ++projection) {
    const std::string first = module(0, projection).name() + ".";
    for (const std::string& name : checkpoint.names_starting_with(first)) {
      const std::string suffix = name.substr(first.size());
      const Tensor& model = checkpoint.tensor(name);
      std::vector<Tensor> parts;
      parts.reserve(experts().size());
      for (Index expert = 0; expert < std::ssize(experts()); ++expert) {
        const StoredModule stored = module(expert, projection);
        parts.push_back(may_be_text(model) ? stored.tensor(suffix)
                                           : stored.tensor(suffix, model.dtype(), model.shape()));
      }
      result.emplace(fmt::format("{}.{}", kProjections[projection], suffix),
                     stack_over_experts(std::move(parts)));
    }
  }
  return result;
}

StoredModule MoeLayer::module(Index expert, std::size_t projection) const {
  std::string name = block_.full_name(stored_.name_of(expert, projection));
  return stacked() ? StoredModule(block_.checkpoint(), std::move(name), expert)
                   : StoredModule(block_.checkpoint(), std::move(name));
}

void MoeLayer::require_usual_form(const BlockSpec& spec) const {
  const auto refuse = [&](const std::string& what) {
    throw InputError(
        block_.checkpoint().directory(),
        fmt::format("the experts of {} have {}, which only `reference` computes", block(), what));
  };
  const bool usual_names =
      stacked() ? stored_.name_of(0, 0) == "experts.gate_up_proj"
                : stored_.names == kProjections || stored_.names == kMixtralProjections;
  if (!usual_names) refuse("names such as " + stored_.name_of(0, 1));
  const Activation& activation = experts().front().activation;
  if (!activation.has_bound() ||
      (activation.kind == Activation::Kind::kGptOss && !spec.family().is_gpt_oss()))
    refuse(fmt::format("the activation of {}", model_.id()));
}

}  // namespace qc
