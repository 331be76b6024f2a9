#include "generators/cases/moe/block.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

#include "generators/layouts/encoder.hpp"
#include "generators/weights/matrix_maker.hpp"
#include "references/model/families.hpp"
#include "references/ops/plain.hpp"

namespace qc {
namespace {

constexpr auto kArchitectures = std::to_array<BlockArchitecture>({
    {"qwen3_moe", "Qwen3MoeForCausalLM"},
    {"mixtral", "MixtralForCausalLM"},
    {"qwen2_moe", "Qwen2MoeForCausalLM"},
    {"deepseek_v2", "DeepseekV2ForCausalLM"},
    {"deepseek_v3", "DeepseekV3ForCausalLM"},
    {"gpt_oss", "GptOssForCausalLM"},
});

const ModelFamily& family_of(const BlockCase& c) {
  return *find_family(find_by_id(kArchitectures, c.family, "architecture of a block").id);
}

/// The routed experts, under the architecture's names.
MoeCase stored_layer(const BlockCase& c) {
  MoeCase layer = c.layer;
  if (family_of(c).projections == kMixtralProjections) layer.extra = MoeExtra::kMixtralNames;
  return layer;
}

/// The least that an engine needs to build the model around the block.
Json model_around(const BlockCase& c) {
  constexpr Index kHead = 128;
  Json config{{"model_type", c.family}, {"vocab_size", kHead}, {"max_position_embeddings", 2048}};
  config["architectures"] = {find_by_id(kArchitectures, c.family, "").model_class};
  config.update({{"num_attention_heads", 1}, {"num_key_value_heads", 1}, {"head_dim", kHead}});
  config["intermediate_size"] = c.layer.intermediate;
  if (family_of(c).shared.key != "n_shared_experts") return config;
  config.update({{"q_lora_rank", kHead}, {"kv_lora_rank", kHead}, {"v_head_dim", kHead}});
  config.update({{"qk_nope_head_dim", kHead / 2}, {"qk_rope_head_dim", kHead / 2}});
  config.update({{"first_k_dense_replace", 0}, {"moe_layer_freq", 1}});
  config["n_routed_experts"] = c.layer.experts;
  return config;
}

void describe_block(const BlockCase& c, Json& config) {
  const ModelFamily& family = family_of(c);
  if (config.contains("norm_topk_prob")) config["norm_topk_prob"] = c.renormalize;
  if (family.shared.gated) config[family.shared.key] = c.shared_width;
  if (family.router->scaling == 0) return;
  const bool biased = family.router->choice_bias != RouterRule::ChoiceBias::kNone;
  config.erase("num_experts");
  config[family.shared.key] = c.shared_width / c.layer.intermediate;
  config.update({{"routed_scaling_factor", c.routed_scaling}});
  config.update({{"n_group", c.groups}, {"topk_group", c.top_groups}});
  config.update({{"scoring_func", kScoringNames(family.router->scoring)},
                 {"topk_method", biased ? "noaux_tc" : "greedy"}});
}

std::vector<double> values_of(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  for (Index i = 0; double& value : values) value = tensor.at(i++);
  return values;
}

/// Adds the shared expert, and the names of its modules that stay float.
void add_shared_expert(const BlockCase& c, GeneratedBlock& generated,
                       std::vector<std::string>& float_modules) {
  const SharedExpertRule& rule = family_of(c).shared;
  const MoeCase layer = c.shared_layer();
  const std::vector<QuantizedExpert> logical = make_experts(layer);
  generated.block.shared = as_experts(logical).front();

  const std::string as_routed = block_name(layer) + ".experts.0";
  const std::string module = fmt::format("{}.{}", generated.name, rule.module);
  for (const auto& [name, tensor] : moe_checkpoint(layer, logical).tensors) {
    if (name.starts_with(as_routed))
      generated.checkpoint.tensors[module + name.substr(as_routed.size())] = tensor;
  }
  for (const std::string_view projection : kProjections) {
    if (c.float_shared) float_modules.push_back(fmt::format("{}.{}", module, projection));
  }
  if (!rule.gated) return;
  float_modules.push_back(generated.name + ".shared_expert_gate");
  const Tensor gate =
      Random(layer.seed)
          .fork("gate")
          .normal_tensor(layer.dtype, {1, layer.hidden}, typical_weight(layer.hidden));
  generated.checkpoint.tensors[float_modules.back() + ".weight"] = gate;
  generated.block.shared_gate = Linear{float_weights(gate)};
}

}  // namespace

std::span<const BlockArchitecture> block_architectures() {
  return kArchitectures;
}

void BlockCase::fields(Fields& fields) {
  fields.text("family", family);
  fields.flag("renormalize", renormalize);
  fields.real("routed_scaling", routed_scaling);
  fields.size("groups", groups);
  fields.size("top_groups", top_groups);
  fields.integer("shared_width", shared_width);
  fields.flag("float_shared", float_shared);
  layer.fields(fields);
}

BlockCase BlockCase::from(const Params& params) {
  auto result = Fields::read<BlockCase>(params);
  if (!result.well_formed()) throw InputError("no such block can exist: " + to_string(params));
  return result;
}

bool BlockCase::well_formed() const {
  using enum RouterRule::Renormalize;
  const ModelFamily& model = family_of(*this);
  const RouterRule& rule = *model.router;
  const Index size = layer.experts / groups;
  const bool groups_fit = groups == 1 || (rule.groups != 0 && !rule.groups_if_asked && size >= 2 &&
                                          size * groups == layer.experts);
  const bool router_fits = rule.renormalize != (renormalize ? kNever : kAlways) &&
                           routed_scaling > 0 && (routed_scaling == 1 || rule.scaling != 0) &&
                           groups_fit && top_groups <= groups && layer.top_k <= size * top_groups;
  const bool layer_fits =
      layer.well_formed() && layer.parallelism.ranks() == 1 && layer.layer == 0 &&
      !layer.scheme.activations && layer.data == MoeData::kDense &&
      layer.stacked == model.is_gpt_oss() && layer.is_gpt_oss() == model.is_gpt_oss() &&
      (layer.extra == MoeExtra::kNone ||
       (activation_of(layer.extra) != Activation() && model.projections == kProjections));
  if (!router_fits || !layer_fits) return false;
  if (model.shared.module.empty()) return shared_width == 0 && !float_shared;
  return shared_width > 0 && shared_layer().well_formed() &&
         (model.shared.gated || shared_width % layer.intermediate == 0);
}

MoeCase BlockCase::shared_layer() const {
  MoeCase shared = layer;
  shared.experts = shared.top_k = 1;
  shared.intermediate = shared_width;
  shared.routing = RoutingKind::kRandom;
  shared.seed = static_cast<Index>(Random(layer.seed).fork("shared").bits() >> 1);
  if (float_shared) shared.scheme = {};
  return shared;
}

Router BlockCase::router() const {
  return {.top_k = layer.top_k,
          .renormalize = renormalize,
          .scoring = family_of(*this).router->scoring,
          .groups = groups,
          .top_groups = top_groups,
          .scaling = routed_scaling};
}

GeneratedBlock::GeneratedBlock(const BlockCase& block_case) {
  const ModelFamily& family = family_of(block_case);
  const MoeCase layer = stored_layer(block_case);
  const std::vector<QuantizedExpert> logical = make_experts(layer);
  name = block_name(layer);
  block = {block_case.router(), as_experts(logical)};
  checkpoint = moe_checkpoint(layer, logical);

  const std::string router = fmt::format("{}.{}", name, family.router_module);
  block.router.weights = float_weights(checkpoint.tensors.at(router + ".weight"));
  if (family.is_gpt_oss()) block.router.bias = values_of(checkpoint.tensors.at(router + ".bias"));
  if (family.router->choice_bias != RouterRule::ChoiceBias::kNone) {
    // Some engines hold it in the model's type, and mask other groups with 0: so it is exact in
    // bfloat16, and not negative.
    Random random = Random(layer.seed).fork("choice bias");
    const Tensor bias = Tensor::generate(DType::kF32, {layer.experts}, [&](Index) {
      return static_cast<double>(random.below(128)) / 256;
    });
    checkpoint.tensors[router + ".e_score_correction_bias"] = bias;
    block.router.choice_bias = values_of(bias);
  }

  std::vector<std::string> float_modules{"lm_head", router};
  if (block_case.shared_width != 0) add_shared_expert(block_case, *this, float_modules);
  Json& config = checkpoint.config;
  config.update(model_around(block_case));
  describe_block(block_case, config);
  config.erase("quantization_config");
  if (layer.scheme.quantized())
    config["quantization_config"] =
        encoder_of(layer.scheme.layout).config(layer.scheme, float_modules);
}

std::optional<Tensor> surely_routed_tokens(const BlockCase& block_case, const MoeBlock& block,
                                           const Numerics& numerics) {
  // A token near a tie is moved toward its chosen experts, by this much of a logit at a time. If a
  // few such steps do not part them from the rest, as where a sigmoid is flat, it is drawn again.
  constexpr double kStep = 0.125;
  constexpr Index kStepsOfDraw = 8;
  constexpr Index kDraws = 32;
  // A sum of thousands of terms has a bound as wide as its value, so a token has one run of
  // channels.
  constexpr Index kMostChannels = 128;
  const MoeCase& layer = block_case.layer;
  const Index channels = std::min(layer.hidden, kMostChannels);
  const Index runs = layer.hidden / channels;
  const double deviation = std::sqrt(static_cast<double>(runs));
  const BlockReference reference(block, layer.dtype, numerics);
  const Grid<double> directions = block.router.weights->dequantize();
  Random random = Random(layer.seed).fork("tokens", layer.batch);
  Grid<double> tokens(layer.tokens, layer.hidden);
  std::vector<bool> sure(layer.tokens);
  for (Index round = 0; round < kStepsOfDraw * kDraws; ++round) {
    const Routing routing = route(tokens, block.router);
    for (Index token = 0; token < layer.tokens; ++token) {
      if (sure[token]) continue;
      const Index first = (runs - 1 - token % runs) * channels;
      auto run = plain::view(tokens).row(token).segment(first, channels);
      for (const Index expert : routing.experts.row(token)) {
        const auto direction = plain::view(directions).row(expert).segment(first, channels);
        run += kStep / direction.squaredNorm() * direction;
      }
      for (double& value : run)
        value =
            round_to(layer.dtype, round % kStepsOfDraw == 0 ? deviation * random.normal() : value);
    }
    sure = reference.routes_surely(tokens);
    if (std::ranges::count(sure, false) == 0) return Tensor::from_grid(layer.dtype, tokens);
  }
  return std::nullopt;
}

}  // namespace qc
