// The whole path on a generated layer of a real model's sizes.

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "suites/common/generated_layer.hpp"
#include "suites/common/real_size_property.hpp"
#include "suites/moe/properties.hpp"

namespace qc {
namespace {

bool fits(const MoeCase& moe_case, const MoeSupport& support) {
  return moe_case.well_formed() && !support.unsupported(moe_case);
}

Resizing resizing(const RealSizes& model, const Scope& scope) {
  require_experts(model);
  const MoeSupport support = moe_support(scope.declaration);
  const std::vector<Index> token_counts = real_token_counts(scope.tier);
  // The cases with dense tokens then have one layer, and each has a batch of its own.
  Resizing result{.shares_seeds = true};
  MoeCase layer = layer_like(model, support, result.substitutions);
  for (const Index tokens : token_counts) {
    layer.tokens = tokens;
    layer.batch = std::ssize(result.targets);
    result.targets.push_back({fmt::format("tokens {}", tokens), {layer.params()}});
  }

  layer.tokens = token_counts[1];
  Parallelism most = layer.parallelism;
  const auto add_widest = [&](const char* name, Index Parallelism::* kind,
                              const std::vector<Index>& sizes) {
    MoeCase split = layer;
    split.batch = std::ssize(result.targets);
    for (const Index size : sizes) {
      split.parallelism.*kind = size;
      if (fits(split, support)) most.*kind = std::max(most.*kind, size);
    }
    split.parallelism.*kind = most.*kind;
    if (split.parallelism != layer.parallelism)
      result.targets.push_back({fmt::format("{} {}", name, most.*kind), {split.params()}});
  };
  add_widest("TP", &Parallelism::tp, support.tp);
  add_widest("EP", &Parallelism::ep, support.ep);

  // Dense sums of thousands of terms have wide bounds, and probes do not.
  layer.extra = MoeExtra::kNone;
  layer.batch = 0;
  for (const MoeData data : {MoeData::kGateProbe, MoeData::kUpProbe, MoeData::kDownProbe}) {
    layer.data = data;
    result.targets.push_back({kMoeDataNames(data) + " data", {layer.params()}});
  }
  const Index unit = support.size_unit(layer.scheme);
  result.least = {{"experts", ceil_div(layer.top_k, most.ep) * most.ep},
                  {"hidden", ceil_div(4 * layer.top_k, unit) * unit},
                  {"intermediate", unit * most.tp},
                  {"tokens", Index{1}}};
  return result;
}

std::optional<std::string> unsupported_reason(const Params& params,
                                              const Declaration& declaration) {
  return moe_support(declaration).unsupported(MoeCase::from(params));
}

void matches_reference(const Params& params, Trial& trial) {
  const MoeCase moe_case = MoeCase::from(params);
  const auto source = generated_layer(trial, moe_case);
  LayerUnderTest(trial, *source, moe_case.parallelism)
      .check_sample(make_tokens(moe_case), moe_case.seed);
}

}  // namespace

MoeCase layer_like(const RealSizes& model, const MoeSupport& support, Words& substitutions) {
  const bool own_type = std::ranges::count(support.dtypes, model.dtype) != 0;
  const Activation activation = model.block.activation.value_or(Activation());
  const std::vector<MoeExtra> extras = extras_of(activation);
  std::vector<MoeCase> layers;
  for (const Scheme& scheme : support.schemes()) {
    MoeCase layer{.scheme = scheme,
                  .dtype = own_type ? *model.dtype : support.dtypes.front(),
                  .experts = model.experts,
                  .top_k = model.top_k,
                  .hidden = model.hidden,
                  .intermediate = model.expert_width,
                  .parallelism = {support.tp.front(), support.ep.front()},
                  .extra = extras.empty() ? MoeExtra::kNone : extras.front()};
    layer.stacked = layer.is_gpt_oss();
    if (!fits(layer, support)) layer.extra = MoeExtra::kNone;
    if (fits(layer, support)) layers.push_back(layer);
  }
  if (layers.empty()) {
    throw Skip(fmt::format("no declared scheme takes a hidden size of {} and experts {} wide",
                           model.hidden, model.expert_width));
  }
  const Scheme own = model.expert_scheme.value_or(layers.front().scheme);
  // The layout of gpt-oss brings an activation of its own, so it stands in for no other.
  const MoeCase layer = std::ranges::max(layers, {}, [&](const MoeCase& c) {
    return std::pair(!c.is_gpt_oss() || c.scheme.layout == own.layout, likeness(c.scheme, own));
  });
  note_scheme(layer.scheme, model.expert_scheme, substitutions);
  note_activation(layer.is_gpt_oss() ? Activation{Activation::Kind::kGptOss, kGptOssLimit}
                                     : activation_of(layer.extra),
                  model.block, substitutions);
  return layer;
}

Property moe_real_size_property() {
  return real_size_property(
      {.id = "moe.real_sizes",
       .base = moe_whole_path_properties().front(),
       .summary = "a layer of a real model's sizes gives the reference's output",
       .resizing = resizing,
       .unsupported_reason = unsupported_reason,
       .check = matches_reference});
}

}  // namespace qc
