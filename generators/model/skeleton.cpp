#include "generators/model/skeleton.hpp"

#include <ranges>

#include <fmt/core.h>

#include "references/model/modules.hpp"

namespace qc {
namespace {

constexpr Index kPatchSize = 2;
constexpr Index kImagePositions = 4;

void describe_experts(Json& config, const ModelShape& shape) {
  const ModelFamily& family = *shape.family;
  config.update({{family.experts_key, shape.experts}, {"num_experts_per_tok", shape.top_k}});
  if (family.is_gpt_oss()) config["swiglu_limit"] = kGptOssLimit;
  if (!family.mixes_layers) {
    config["intermediate_size"] = shape.expert_width;
    return;
  }
  config.update({{"moe_intermediate_size", shape.expert_width}, {"norm_topk_prob", true}});
  if (family.attention == Attention::kLatent) {
    config.update({{"first_k_dense_replace", shape.dense_layers}, {"n_shared_experts", 1}});
    config.update({{"n_group", 1}, {"topk_group", 1}, {"moe_layer_freq", 1}});
    config.update({{"scoring_func", "sigmoid"}, {"topk_method", "noaux_tc"}});
    return;
  }
  Json& dense = config["mlp_only_layers"] = Json::array();
  for (Index layer = 0; layer < shape.dense_layers; ++layer) dense.push_back(layer);
  if (!family.shared.key.empty()) config[family.shared.key] = shape.width;
}

void describe_text(Json& config, const ModelShape& shape) {
  const Index heads = 2 * shape.width / kHeadSize;
  config.update({{"vocab_size", kVocabulary}, {"hidden_size", shape.hidden}});
  config.update({{"intermediate_size", shape.width}, {"hidden_act", "silu"}});
  config.update({{"num_hidden_layers", shape.layers}, {"max_position_embeddings", 2048}});
  config.update({{"num_attention_heads", heads}, {"num_key_value_heads", heads / 2}});
  config["head_dim"] = kHeadSize;
  if (shape.draft_layers > 0) config["num_nextn_predict_layers"] = shape.draft_layers;
  if (shape.family->attention == Attention::kLatent) {
    config.update({{"num_key_value_heads", heads}, {"v_head_dim", kHeadSize}});
    config.update({{"q_lora_rank", shape.hidden}, {"kv_lora_rank", shape.hidden}});
    config.update({{"qk_nope_head_dim", kHeadSize}, {"qk_rope_head_dim", kHeadSize}});
  }
  if (shape.family->has_experts()) describe_experts(config, shape);
}

Json vision_config(const ModelShape& shape) {
  return Json{
      {"depth", kVisionBlocks},
      {"hidden_size", shape.vision_width},
      {"intermediate_size", shape.width},
      {"num_heads", shape.vision_width / kHeadSize},
      {"out_hidden_size", shape.hidden},
      {"patch_size", kPatchSize},
      {"temporal_patch_size", 1},
      {"spatial_merge_size", 1},
      {"num_position_embeddings", kImagePositions},
      {"deepstack_visual_indexes", Json::array()},
  };
}

class Filler {
 public:
  Filler(DType dtype, const Random& random) : dtype_(dtype), random_(random) {}

  void zeros(const std::string& name, const Shape& shape) { constant(name, shape, 0); }
  void norm(const std::string& module, Index size) { constant(module + ".weight", {size}, 1); }
  void embedding(const std::string& module, const Shape& shape) {
    tensors[module + ".weight"] = random_.fork(module).normal_tensor(dtype_, shape);
  }

  TensorMap tensors;

 private:
  void constant(const std::string& name, const Shape& shape, double value) {
    tensors[name] = Tensor::generate(dtype_, shape, [&](Index) { return value; });
  }

  DType dtype_;
  Random random_;
};

void fill_layer(Filler& fill, const ModelShape& shape, Index layer) {
  const std::string name = shape.layer_name(layer);
  fill.norm(name + ".input_layernorm", shape.hidden);
  fill.norm(name + ".post_attention_layernorm", shape.hidden);
  if (layer >= shape.layers) {
    for (const char* norm : {".enorm", ".hnorm", ".shared_head.norm"})
      fill.norm(name + norm, shape.hidden);
  }
  const Attention attention = shape.family->attention;
  if (attention == Attention::kNormed) {
    fill.norm(name + ".self_attn.q_norm", kHeadSize);
    fill.norm(name + ".self_attn.k_norm", kHeadSize);
  } else if (attention == Attention::kLatent) {
    fill.norm(name + ".self_attn.q_a_layernorm", shape.hidden);
    fill.norm(name + ".self_attn.kv_a_layernorm", shape.hidden);
    if (shape.has_experts_in(layer))
      fill.zeros(name + ".mlp.gate.e_score_correction_bias", {shape.experts});
  } else if (attention == Attention::kSinks) {
    fill.zeros(name + ".self_attn.sinks", {2 * shape.width / kHeadSize});
    fill.zeros(name + ".mlp.experts.gate_up_proj_bias", {shape.experts, 2 * shape.expert_width});
    fill.zeros(name + ".mlp.experts.down_proj_bias", {shape.experts, shape.hidden});
  }
}

void fill_vision_tower(Filler& fill, Index size) {
  const std::string tower(kVisionPrefix);
  fill.embedding(tower + ".patch_embed.proj", {size, 3, 1, kPatchSize, kPatchSize});
  fill.zeros(tower + ".patch_embed.proj.bias", {size});
  fill.embedding(tower + ".pos_embed", {kImagePositions, size});
  const auto layer_norm = [&](const std::string& name) {
    fill.norm(name, size);
    fill.zeros(name + ".bias", {size});
  };
  for (Index block = 0; block < kVisionBlocks; ++block) {
    for (const int norm : {1, 2})
      layer_norm(fmt::format("{}.blocks.{}.norm{}", tower, block, norm));
  }
  layer_norm(tower + ".merger.norm");
}

bool has_bias(const ModelModule& module, Attention attention) {
  if (attention == Attention::kSinks)
    return module.role != Role::kExperts && module.role != Role::kHead;
  return module.vision || (attention == Attention::kBiased && module.role == Role::kAttentionIn);
}

}  // namespace

Json model_config(const ModelShape& shape, DType dtype) {
  const ModelFamily& family = *shape.family;
  Json config{{"architectures", Json::array({family.architecture})},
              {"model_type", family.id},
              {"dtype", name_of(dtype)},
              {"torch_dtype", name_of(dtype)},
              {"tie_word_embeddings", false}};
  if (!family.has_vision) {
    describe_text(config, shape);
    return config;
  }
  Json text = Json::object();
  describe_text(text, shape);
  // The sections share out half a head's size.
  text["rope_scaling"] = {
      {"rope_type", "default"}, {"mrope_interleaved", true}, {"mrope_section", {6, 5, 5}}};
  return merged(config, {{"text_config", text}, {"vision_config", vision_config(shape)}});
}

TensorMap other_tensors(const ModelShape& shape, const std::vector<ModelModule>& modules,
                        DType dtype, const Random& random) {
  Filler fill(dtype, random);
  const std::string text(shape.family->text_prefix());
  fill.embedding(text + ".embed_tokens", {kVocabulary, shape.hidden});
  fill.norm(text + ".norm", shape.hidden);
  for (Index layer = 0; layer < shape.layers + shape.draft_layers; ++layer)
    fill_layer(fill, shape, layer);
  if (shape.family->has_vision) fill_vision_tower(fill, shape.vision_width);
  for (const ModelModule& module : modules) {
    if (!has_bias(module, shape.family->attention)) continue;
    for (const StoredLinear& shard : module.shards) fill.zeros(shard.name + ".bias", {shard.rows});
  }
  return std::move(fill.tensors);
}

}  // namespace qc
