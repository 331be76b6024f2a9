#include "generators/model/family.hpp"

#include "references/base/lookup.hpp"

namespace qc {
namespace {

using enum Attention;

constexpr auto kFamilies = std::to_array<ModelFamily>({
    {"llama", "LlamaForCausalLM"},
    {"qwen3", "Qwen3ForCausalLM", kNormed},
    {"qwen2_moe", "Qwen2MoeForCausalLM", kBiased, "num_experts", true, "shared_expert"},
    {"qwen3_moe", "Qwen3MoeForCausalLM", kNormed, "num_experts", true},
    {.id = "mixtral",
     .architecture = "MixtralForCausalLM",
     .experts_key = "num_local_experts",
     .moe_block = "block_sparse_moe",
     .projections = {"w1", "w3", "w2"}},
    {"deepseek_v3", "DeepseekV3ForCausalLM", kLatent, "n_routed_experts", true, "shared_experts"},
    {.id = "qwen3_vl",
     .architecture = "Qwen3VLForConditionalGeneration",
     .attention = kNormed,
     .has_vision = true},
    {.id = "qwen3_vl_moe",
     .architecture = "Qwen3VLMoeForConditionalGeneration",
     .attention = kNormed,
     .experts_key = "num_experts",
     .mixes_layers = true,
     .has_vision = true},
    {.id = "gpt_oss",
     .architecture = "GptOssForCausalLM",
     .attention = kSinks,
     .experts_key = "num_local_experts",
     .router = "router"},
});

}  // namespace

std::span<const ModelFamily> model_families() {
  return kFamilies;
}

const ModelFamily& model_family(std::string_view id) {
  return find_by_id(kFamilies, id, "model family");
}

}  // namespace qc
