#include "references/model/moe_architectures.hpp"

#include <array>

namespace qc {
namespace {

using enum RouterRule::Renormalize;
using enum MoeArchitecture::Gating;

constexpr SharedExpertRule kNShared{"n_shared_experts"};
constexpr SharedExpertRule kNumShared{"num_shared_experts"};
constexpr SharedExpertRule kSharedBySize{"shared_expert_intermediate_size"};
constexpr SharedExpertRule kAlwaysShared{};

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

constexpr auto kMoeArchitectures = std::to_array<MoeArchitecture>({
    {.id = "afmoe", .shared = kNumShared},
    {.id = "axk1", .shared = kNShared},
    {.id = "axk2", .shared = kNShared},
    {.id = "bailing_hybrid", .shared = kNumShared},
    {.id = "beam", .router = grouped_sigmoid(2.5, 8, 4)},
    {.id = "cohere2_moe",
     .router = RouterRule{.scoring_key = "expert_selection_fn", .renormalize = kByDefault},
     .shared = SharedExpertRule{"num_shared_experts", false},
     .inert_keys = "use_gated_activation"},
    {.id = "deepseek_ocr2_text", .shared = kNShared},
    {.id = "deepseek_v2", .shared = kNShared},
    {.id = "deepseek_v3", .shared = kNShared},
    {.id = "deepseek_v32", .shared = kNShared},
    {.id = "deepseek_v4", .shared = kAlwaysShared, .gating = kClamped},
    {.id = "dots1", .shared = kNShared},
    {.id = "dots3_note_text", .shared = kNShared},
    {.id = "exaone_moe", .shared = kNumShared},
    {.id = "flex_olmo", .router = RouterRule{.renormalize = kIfAsked}},
    {.id = "flint", .shared = kSharedBySize},
    {.id = "gemma4_text",
     .activation_key = "hidden_activation",
     .default_activation = "gelu_pytorch_tanh",
     .has_block = false,
     .inert_keys = "enable_moe_block"},
    {.id = "glm4_moe", .shared = kNShared},
    {.id = "glm4_moe_lite", .shared = kNShared},
    {.id = "glm4v_moe_text", .shared = kNShared},
    {.id = "glm5_next_text", .shared = kNShared, .gating = kClamped, .activation_key = ""},
    {.id = "glm_moe_dsa", .shared = kNShared},
    {.id = "gpt_oss",
     .router = RouterRule{.module = "router"},
     .gating = kGptOss,
     .activation_key = ""},
    {.id = "granitemoe", .router = RouterRule{.module = "router"}},
    {.id = "granitemoe_swa",
     .router = RouterRule{.module = "router"},
     .shared = SharedExpertRule{"shared_intermediate_size", false}},
    {.id = "granitemoehybrid",
     .router = RouterRule{.module = "router"},
     .shared = SharedExpertRule{"shared_intermediate_size"}},
    {.id = "granitemoeshared",
     .router = RouterRule{.module = "router"},
     .shared = SharedExpertRule{"shared_intermediate_size", false}},
    {.id = "hunyuan_v1_moe", .shared = kAlwaysShared},
    {.id = "hy_v3", .shared = kNumShared},
    {.id = "hy_v4", .shared = kNShared, .gating = kClamped, .activation_key = ""},
    {.id = "hy_v4_vl_text", .shared = kNShared, .gating = kClamped, .activation_key = ""},
    {.id = "jamba", .router = RouterRule{.module = "router", .renormalize = kNever}},
    {.id = "kimi_k2", .shared = kNShared},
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
    {.id = "llama4_text", .shared = kAlwaysShared},
    {.id = "longcat_flash",
     .inert_keys = "expert_ffn_hidden_size zero_expert_num zero_expert_type"},
    {.id = "mellum", .router = RouterRule{.renormalize = kByDefault}},
    {.id = "mimo_v2_flash", .router = grouped_sigmoid(1, 1, 1)},
    {.id = "minicpm5_moe", .shared = kNShared},
    {.id = "minimax", .router = RouterRule{}, .inert_keys = "shared_moe_mode"},
    {.id = "minimax_m2",
     .router = RouterRule{.scoring = "sigmoid",
                          .choice_bias = "e_score_correction_bias",
                          .choice_bias_key = "use_routing_bias"},
     .inert_keys = "shared_moe_mode"},
    {.id = "mistral4", .shared = kNShared},
    {.id = "mistral_large4_text", .shared = kNShared},
    {.id = "mixtral", .router = RouterRule{}},
    {.id = "nemotron_h",
     .shared = kAlwaysShared,
     .activation_key = "mlp_hidden_act",
     .default_activation = "relu2"},
    {.id = "olmoe", .router = RouterRule{.renormalize = kIfAsked}},
    {.id = "phimoe"},
    {.id = "qwen2_moe", .shared = kSharedBySize},
    {.id = "qwen3_5_moe_text", .shared = kSharedBySize},
    {.id = "qwen3_moe", .router = RouterRule{.renormalize = kIfAsked}},
    {.id = "qwen3_next", .shared = kSharedBySize},
    {.id = "qwen3_omni_moe_text", .router = RouterRule{.renormalize = kByDefault}},
    {.id = "qwen3_vl_moe_text", .router = RouterRule{}},
    {.id = "qwen4_exp_text", .shared = kSharedBySize},
    {.id = "qwen4_moe_text", .shared = kSharedBySize},
    {.id = "solar_open", .shared = kNShared},
    {.id = "unlimited_ocr_text", .shared = kNShared},
    {.id = "zaya"},
});

}  // namespace

std::span<const MoeArchitecture> moe_architectures() {
  return kMoeArchitectures;
}

}  // namespace qc
