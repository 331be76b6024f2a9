#include "references/model/families.hpp"

#include <algorithm>

#include "references/base/lookup.hpp"

namespace qc {
namespace {

using enum RouterRule::Renormalize;
using enum ModelFamily::Gating;

constexpr SharedExpertRule kNShared{"n_shared_experts", true, "shared_experts"};
constexpr SharedExpertRule kNumShared{"num_shared_experts", true};
constexpr SharedExpertRule kSharedBySize{"shared_expert_intermediate_size", true};
constexpr SharedExpertRule kQwenShared{kSharedBySize.key, true, "shared_expert", true};
constexpr SharedExpertRule kAlwaysShared{.by_default = true};

/// The router of DeepSeek-V3, with an architecture's own defaults.
constexpr RouterRule grouped_sigmoid(double scaling, Index groups, Index top_groups) {
  return {.scoring = "sigmoid",
          .renormalize = kByDefault,
          .epsilon = 1e-20,
          .choice_bias = "gate.e_score_correction_bias",
          .scaling = scaling,
          .groups = groups,
          .top_groups = top_groups};
}

/// First those that the generators write, in an order on which each seed's cases depend. Then the
/// rest, by name.
constexpr auto kFamilies = std::to_array<ModelFamily>({
    {.id = "llama", .dense = true, .usual_layers = true, .architecture = "LlamaForCausalLM"},
    {.id = "qwen3",
     .dense = true,
     .usual_layers = true,
     .architecture = "Qwen3ForCausalLM",
     .attention = Attention::kNormed},
    {.id = "qwen2_moe",
     .usual_layers = true,
     .shared = kQwenShared,
     .architecture = "Qwen2MoeForCausalLM",
     .attention = Attention::kBiased,
     .mixes_layers = true},
    {.id = "qwen3_moe",
     .usual_layers = true,
     .router = RouterRule{.renormalize = kIfAsked},
     .architecture = "Qwen3MoeForCausalLM",
     .attention = Attention::kNormed,
     .mixes_layers = true},
    {.id = "mixtral",
     .usual_layers = true,
     .router = RouterRule{},
     .moe_block = "block_sparse_moe",
     .projections = kMixtralProjections,
     .architecture = "MixtralForCausalLM",
     .experts_key = "num_local_experts"},
    {.id = "deepseek_v3",
     .usual_layers = true,
     .shared = kNShared,
     .router_is_linear = false,
     .architecture = "DeepseekV3ForCausalLM",
     .attention = Attention::kLatent,
     .experts_key = "n_routed_experts",
     .mixes_layers = true},
    {.id = "qwen3_vl",
     .dense = true,
     .usual_layers = true,
     .architecture = "Qwen3VLForConditionalGeneration",
     .attention = Attention::kNormed,
     .has_vision = true},
    {.id = "qwen3_vl_moe",
     .usual_layers = true,
     .router = RouterRule{},
     .architecture = "Qwen3VLMoeForConditionalGeneration",
     .attention = Attention::kNormed,
     .mixes_layers = true,
     .has_vision = true},
    {.id = "gpt_oss",
     .usual_layers = true,
     .router = RouterRule{},
     .gating = kGptOss,
     .activation_key = "",
     .router_module = "router",
     .router_is_linear = false,
     .architecture = "GptOssForCausalLM",
     .attention = Attention::kSinks,
     .experts_key = "num_local_experts"},

    {.id = "afmoe", .shared = kNumShared},
    {.id = "axk1", .shared = kNShared},
    {.id = "axk2", .shared = kNShared},
    {.id = "bailing_hybrid", .shared = kNumShared},
    {.id = "beam", .router = grouped_sigmoid(2.5, 8, 4)},
    {.id = "cohere", .dense = true, .usual_layers = true},
    {.id = "cohere2_moe",
     .router = RouterRule{.scoring_key = "expert_selection_fn", .renormalize = kByDefault},
     .shared = {"num_shared_experts"},
     .inert_keys = "use_gated_activation"},
    {.id = "deepseek_ocr2", .shared = kNShared},
    {.id = "deepseek_v2", .usual_layers = true, .shared = kNShared, .router_is_linear = false},
    {.id = "deepseek_v32", .usual_layers = true, .shared = kNShared, .router_is_linear = false},
    {.id = "deepseek_v4", .shared = kAlwaysShared, .gating = kClamped},
    {.id = "dots1", .shared = kNShared},
    {.id = "dots3_note", .shared = kNShared},
    {.id = "exaone_moe", .shared = kNumShared},
    {.id = "flex_olmo", .router = RouterRule{.renormalize = kIfAsked}},
    {.id = "flint", .shared = kSharedBySize},
    {.id = "gemma", .dense = true, .usual_layers = true},
    {.id = "gemma2", .dense = true, .usual_layers = true},
    {.id = "gemma3", .dense = true, .usual_layers = true},
    {.id = "gemma4",
     .activation_key = "hidden_activation",
     .default_activation = "gelu_pytorch_tanh",
     .inert_keys = "enable_moe_block",
     .moe_block = ""},
    {.id = "glm4_moe", .usual_layers = true, .shared = kNShared, .router_is_linear = false},
    {.id = "glm4_moe_lite", .shared = kNShared},
    {.id = "glm4v_moe", .usual_layers = true, .shared = kNShared, .router_is_linear = false},
    {.id = "glm5_next", .shared = kNShared, .gating = kClamped, .activation_key = ""},
    {.id = "glm_moe_dsa", .shared = kNShared},
    {.id = "granite", .dense = true, .usual_layers = true},
    {.id = "granitemoe", .router = RouterRule{}, .router_module = "router"},
    {.id = "granitemoe_swa",
     .router = RouterRule{},
     .shared = {"shared_intermediate_size"},
     .router_module = "router"},
    {.id = "granitemoehybrid",
     .router = RouterRule{},
     .shared = {"shared_intermediate_size", true},
     .router_module = "router"},
    {.id = "granitemoeshared",
     .router = RouterRule{},
     .shared = {"shared_intermediate_size"},
     .router_module = "router"},
    {.id = "hunyuan_v1_moe", .shared = kAlwaysShared},
    {.id = "hy_v3", .shared = kNumShared},
    {.id = "hy_v4", .shared = kNShared, .gating = kClamped, .activation_key = ""},
    {.id = "hy_v4_vl", .shared = kNShared, .gating = kClamped, .activation_key = ""},
    {.id = "jamba", .router = RouterRule{.renormalize = kNever}, .router_module = "router"},
    {.id = "kimi_k2", .usual_layers = true, .shared = kNShared, .router_is_linear = false},
    {.id = "kimi_linear", .shared = kNumShared},
    {.id = "kolibri1", .shared = kSharedBySize},
    {.id = "kolibri1_1", .shared = kSharedBySize},
    {.id = "laguna", .shared = kSharedBySize},
    {.id = "lara_mini", .shared = kSharedBySize},
    {.id = "lfm2_moe",
     .router = RouterRule{.scoring = "sigmoid",
                          .renormalize = kByDefault,
                          .epsilon = 1e-6,
                          .choice_bias = "expert_bias",
                          .choice_bias_key = "use_expert_bias",
                          .scaling = 1},
     .activation_key = "",
     .inert_keys = "block_use_swiglu use_expert_bias"},
    {.id = "llama4",
     .usual_layers = true,
     .shared = {.by_default = true, .module = "shared_expert"},
     .moe_block = "feed_forward",
     .router_module = "router"},
    {.id = "longcat_flash",
     .inert_keys = "expert_ffn_hidden_size zero_expert_num zero_expert_type"},
    {.id = "mellum", .router = RouterRule{.renormalize = kByDefault}},
    {.id = "mimo_v2_flash", .router = grouped_sigmoid(1, 1, 1)},
    {.id = "minicpm5_moe", .shared = kNShared},
    {.id = "minimax", .router = RouterRule{}, .inert_keys = "shared_moe_mode"},
    {.id = "minimax_m2",
     .usual_layers = true,
     .router = RouterRule{.scoring = "sigmoid",
                          .choice_bias = "e_score_correction_bias",
                          .choice_bias_key = "use_routing_bias"},
     .inert_keys = "shared_moe_mode",
     .moe_block = "block_sparse_moe",
     .projections = kMixtralProjections},
    {.id = "mistral", .dense = true, .usual_layers = true},
    {.id = "mistral4", .shared = kNShared},
    {.id = "mistral_large4", .shared = kNShared},
    {.id = "nemotron_h",
     .shared = kAlwaysShared,
     .activation_key = "mlp_hidden_act",
     .default_activation = "relu2"},
    {.id = "olmo2", .dense = true, .usual_layers = true},
    {.id = "olmoe", .usual_layers = true, .router = RouterRule{.renormalize = kIfAsked}},
    {.id = "phimoe"},
    {.id = "qwen2", .dense = true, .usual_layers = true},
    {.id = "qwen2_5_vl", .dense = true, .usual_layers = true},
    {.id = "qwen2_vl", .dense = true, .usual_layers = true},
    {.id = "qwen3_5", .dense = true, .usual_layers = true},
    {.id = "qwen3_5_moe", .usual_layers = true, .shared = kQwenShared, .router_is_linear = false},
    {.id = "qwen3_next", .usual_layers = true, .shared = kQwenShared},
    {.id = "qwen3_omni_moe", .router = RouterRule{.renormalize = kByDefault}},
    {.id = "qwen4_exp", .shared = kSharedBySize},
    {.id = "qwen4_moe", .shared = kSharedBySize},
    {.id = "solar_open", .shared = kNShared},
    {.id = "unlimited_ocr", .shared = kNShared},
    {.id = "zaya"},
});

}  // namespace

const ModelFamily* find_family(std::string_view model_type) {
  if (constexpr std::string_view kText = "_text"; model_type.ends_with(kText))
    model_type.remove_suffix(kText.size());
  for (const ModelFamily& family : kFamilies) {
    if (family.id == model_type) return &family;
  }
  return nullptr;
}

std::span<const ModelFamily> generated_families() {
  return {kFamilies.begin(), std::ranges::find(kFamilies, "", &ModelFamily::architecture)};
}

const ModelFamily& model_family(std::string_view id) {
  return find_by_id(generated_families(), id, "model family");
}

}  // namespace qc
