#include "references/model/families.hpp"

#include <algorithm>
#include <numbers>

#include "references/base/lookup.hpp"

namespace qc {
namespace {

using enum RouterRule::Renormalize;
using enum RouterRule::ChoiceBias;
using enum ModelFamily::Gating;
using enum Scoring;
using Feature = BlockFeature;

constexpr SharedExpertRule kNShared{"n_shared_experts", true, "shared_experts"};
constexpr SharedExpertRule kNumShared{"num_shared_experts", true};
constexpr SharedExpertRule kMoeNumShared{"moe_num_shared_experts", true};
constexpr SharedExpertRule kSharedBySize{"shared_expert_intermediate_size", true};
constexpr SharedExpertRule kQwenShared{kSharedBySize.key, true, "shared_expert", true};
constexpr SharedExpertRule kAlwaysShared{.by_default = true};

constexpr SharedExpertRule granite_shared(bool by_default) {
  return {.key = "shared_intermediate_size", .by_default = by_default, .beside_block = true};
}

/// The router of Mixtral.
constexpr RouterRule softmax(RouterRule::Renormalize renormalize = kAlways) {
  return {.renormalize = renormalize};
}

/// The router of DeepSeek-V2.
constexpr RouterRule kGroupedSoftmax{
    .renormalize = kNever, .scaling = 1, .groups = 1, .top_groups = 1, .groups_if_asked = true};

/// The router of DeepSeek-V3, with an architecture's own defaults.
constexpr RouterRule grouped_sigmoid(double scaling, Index groups = 1, Index top_groups = 1,
                                     RouterRule::Renormalize renormalize = kByDefault) {
  return {.scoring = kSigmoid,
          .renormalize = renormalize,
          .choice_bias = kOnScores,
          .scaling = scaling,
          .groups = groups,
          .top_groups = top_groups};
}

/// DeepSeek-V3's router with no groups, and always renormalized.
constexpr RouterRule biased_sigmoid(double scaling) {
  return grouped_sigmoid(scaling, 0, 0, kAlways);
}

/// A router like biased_sigmoid(), with the scoring that the config names.
constexpr RouterRule biased(Scoring scoring, double scaling) {
  return {.scoring = scoring, .reads_scoring = true, .choice_bias = kOnScores, .scaling = scaling};
}

constexpr RouterRule kKolibri{
    .scoring = kSigmoid, .renormalize = kIfAsked, .choice_bias = kOnLogits};

/// Another architecture's block under a new name.
constexpr ModelFamily as(std::string_view id, ModelFamily family) {
  family.id = id;
  return family;
}

constexpr ModelFamily kGemma{.router = softmax(),
                             .feature = Feature::kNormedRouter,
                             .activation_key = "hidden_activation",
                             .default_activation = "gelu_pytorch_tanh",
                             .inert_keys = "enable_moe_block",
                             .moe_block = ""};
constexpr ModelFamily kHyV4{.router = grouped_sigmoid(2.827),
                            .shared = kNShared,
                            .feature = Feature::kUnclampedSharedExperts,
                            .gating = kClamped,
                            .activation_key = ""};
constexpr ModelFamily kInkling2{
    .router = biased(kSigmoid, 8), .gating = kCapped, .activation_key = ""};

constexpr ModelFamily kStep{.router = biased_sigmoid(1),
                            .shared = kAlwaysShared,
                            .gating = kClampedAfter,
                            .activation_key = "",
                            .inert_keys = "use_moe"};

/// The families that the generators write come first, in an order on which each seed's cases
/// depend. The rest follow by name.
constexpr auto kFamilies = std::to_array<ModelFamily>({
    {.id = "llama", .dense = true, .usual_layers = true, .architecture = "LlamaForCausalLM"},
    {.id = "qwen3",
     .dense = true,
     .usual_layers = true,
     .architecture = "Qwen3ForCausalLM",
     .attention = Attention::kNormed},
    {.id = "qwen2_moe",
     .usual_layers = true,
     .router = softmax(kIfAsked),
     .shared = kQwenShared,
     .architecture = "Qwen2MoeForCausalLM",
     .attention = Attention::kBiased,
     .mixes_layers = true},
    {.id = "qwen3_moe",
     .usual_layers = true,
     .router = softmax(kIfAsked),
     .architecture = "Qwen3MoeForCausalLM",
     .attention = Attention::kNormed,
     .mixes_layers = true},
    {.id = "mixtral",
     .usual_layers = true,
     .router = softmax(),
     .moe_block = "block_sparse_moe",
     .projections = kMixtralProjections,
     .architecture = "MixtralForCausalLM",
     .experts_key = "num_local_experts"},
    {.id = "deepseek_v3",
     .usual_layers = true,
     .router = grouped_sigmoid(2.5, 8, 4),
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
     .router = softmax(),
     .architecture = "Qwen3VLMoeForConditionalGeneration",
     .attention = Attention::kNormed,
     .mixes_layers = true,
     .has_vision = true},
    {.id = "gpt_oss",
     .usual_layers = true,
     .router = softmax(),
     .feature = Feature::kBiases,
     .gating = kGptOss,
     .activation_key = "",
     .router_module = "router",
     .router_is_linear = false,
     .architecture = "GptOssForCausalLM",
     .attention = Attention::kSinks,
     .experts_key = "num_local_experts"},

    {.id = "afmoe", .router = biased_sigmoid(1), .shared = kNumShared},
    {.id = "aria", .router = softmax(), .shared = kMoeNumShared, .activation_key = ""},
    {.id = "axk1",
     .router = grouped_sigmoid(2.5, 8, 4),
     .shared = kNShared,
     .feature = Feature::kNormedOutput},
    {.id = "axk2", .router = grouped_sigmoid(2.5), .shared = kNShared},
    {.id = "bailing_hybrid",
     .router = grouped_sigmoid(2.5, 8, 4),
     .shared = kNumShared,
     .gating = kClampedAfter},
    {.id = "beam", .router = grouped_sigmoid(2.5, 8, 4)},
    {.id = "cohere", .dense = true, .usual_layers = true},
    {.id = "cohere2_moe",
     .router = RouterRule{.reads_scoring = true, .renormalize = kByDefault},
     .shared = {"num_shared_experts"},
     .feature = Feature::kAveragedSharedExperts,
     .inert_keys = "use_gated_activation"},
    {.id = "dbrx",
     .router = softmax(kByDefault),
     .activation_key = "ffn_act_fn",
     .moe_block = "ffn",
     .router_module = "router"},
    {.id = "deepseek_ocr2", .router = kGroupedSoftmax, .shared = kNShared},
    {.id = "deepseek_v2",
     .usual_layers = true,
     .router = kGroupedSoftmax,
     .shared = kNShared,
     .router_is_linear = false},
    {.id = "deepseek_v32",
     .usual_layers = true,
     .router = grouped_sigmoid(2.5, 8, 4),
     .shared = kNShared,
     .router_is_linear = false},
    {.id = "deepseek_v4",
     .router = biased(kSqrtSoftplus, 1.5),
     .shared = kAlwaysShared,
     .gating = kClamped},
    as("diffusion_gemma", kGemma),
    {.id = "dots1", .router = grouped_sigmoid(1, 1, 1, kIfAsked), .shared = kNShared},
    {.id = "dots3_note", .router = grouped_sigmoid(1), .shared = kNShared},
    {.id = "ergo",
     .router = biased_sigmoid(2 * std::numbers::sqrt2),
     .shared = kAlwaysShared,
     .feature = Feature::kNormedExperts,
     .activation_key = "",
     .default_activation = "relu2"},
    {.id = "ernie4_5_moe",
     .router = RouterRule{.choice_bias = kOnScores},
     .shared = kMoeNumShared,
     .inert_keys = "moe_capacity moe_gate"},
    {.id = "exaone_moe", .router = grouped_sigmoid(2.5), .shared = kNumShared},
    {.id = "flex_olmo", .router = softmax(kIfAsked)},
    {.id = "flint",
     .router = RouterRule{.scoring = kSigmoid, .renormalize = kByDefault},
     .shared = kSharedBySize},
    {.id = "gemma", .dense = true, .usual_layers = true},
    {.id = "gemma2", .dense = true, .usual_layers = true},
    {.id = "gemma3", .dense = true, .usual_layers = true},
    as("gemma4", kGemma),
    {.id = "glm4_moe",
     .usual_layers = true,
     .router = grouped_sigmoid(1),
     .shared = kNShared,
     .router_is_linear = false},
    {.id = "glm4_moe_lite", .router = grouped_sigmoid(1.8), .shared = kNShared},
    {.id = "glm4v_moe",
     .usual_layers = true,
     .router = grouped_sigmoid(1),
     .shared = kNShared,
     .router_is_linear = false},
    {.id = "glm5_next",
     .router = grouped_sigmoid(2.5),
     .shared = kNShared,
     .gating = kClamped,
     .activation_key = ""},
    {.id = "glm_moe_dsa", .router = grouped_sigmoid(2.5), .shared = kNShared},
    {.id = "granite", .dense = true, .usual_layers = true},
    {.id = "granitemoe", .router = softmax(), .router_module = "router"},
    {.id = "granitemoe_swa",
     .router = softmax(),
     .shared = granite_shared(false),
     .router_module = "router"},
    {.id = "granitemoehybrid",
     .router = softmax(),
     .shared = granite_shared(true),
     .router_module = "router"},
    {.id = "granitemoeshared",
     .router = softmax(),
     .shared = granite_shared(false),
     .router_module = "router"},
    {.id = "hunyuan_v1_moe",
     .router = softmax(),
     .shared = kAlwaysShared,
     .inert_keys = "use_mixed_mlp_moe"},
    {.id = "hy_v3",
     .router = biased_sigmoid(2.826),
     .shared = kNumShared,
     .inert_keys = "enable_moe_fp32_combine expert_hidden_dim"},
    as("hy_v4", kHyV4),
    as("hy_v4_vl", kHyV4),
    {.id = "inkling",
     .router = biased_sigmoid(8),
     .shared = kNShared,
     .feature = Feature::kRoutedSharedExperts,
     .inert_keys = "rms_norm_eps_moe_gate"},
    as("inkling2", kInkling2),
    as("inkling2_loop", kInkling2),
    {.id = "jamba", .router = softmax(kNever), .router_module = "router"},
    {.id = "jetmoe",
     .router = softmax(),
     .feature = Feature::kOutputBias,
     .activation_key = "activation_function",
     .router_module = "router"},
    {.id = "kimi_k2",
     .usual_layers = true,
     .router = grouped_sigmoid(2.5, 8, 4),
     .shared = kNShared,
     .router_is_linear = false},
    {.id = "kimi_linear",
     .router = grouped_sigmoid(2.446),
     .shared = kNumShared,
     .inert_keys = "use_grouped_topk"},
    {.id = "kolibri1", .router = kKolibri, .shared = kSharedBySize},
    {.id = "kolibri1_1", .router = kKolibri, .shared = kSharedBySize},
    {.id = "laguna",
     .router = biased_sigmoid(1),
     .shared = kSharedBySize,
     .feature = Feature::kCappedLogits},
    {.id = "lara_mini", .router = softmax(kByDefault), .shared = kSharedBySize},
    {.id = "lfm2_moe",
     .router = RouterRule{.scoring = kSigmoid,
                          .renormalize = kByDefault,
                          .epsilon = 1e-6,
                          .choice_bias = kOnScoresByDefault,
                          .scaling = 1},
     .activation_key = "",
     .inert_keys = "block_use_swiglu"},
    {.id = "llama4",
     .usual_layers = true,
     .router = RouterRule{.scoring = kSigmoid, .renormalize = kNever},
     .shared = {.by_default = true, .module = "shared_expert"},
     .feature = Feature::kWeightsOnInput,
     .moe_block = "feed_forward",
     .router_module = "router"},
    {.id = "longcat_flash",
     .router = RouterRule{.renormalize = kNever, .choice_bias = kOnScores, .scaling = 6},
     .feature = Feature::kIdentityExperts},
    {.id = "mellum", .router = softmax(kByDefault)},
    {.id = "mimo_v2_flash", .router = grouped_sigmoid(1)},
    {.id = "minicpm5_moe", .router = grouped_sigmoid(3.66), .shared = kNShared},
    {.id = "minimax", .router = softmax(), .inert_keys = "shared_moe_mode"},
    {.id = "minimax_m2",
     .usual_layers = true,
     .router = RouterRule{.scoring = kSigmoid, .choice_bias = kOnScoresByDefault},
     .inert_keys = "shared_moe_mode",
     .moe_block = "block_sparse_moe",
     .projections = kMixtralProjections},
    {.id = "minimax_m3_vl",
     .router = biased_sigmoid(2),
     .shared = {"shared_intermediate_size", true},
     .gating = kGptOss,
     .activation_key = ""},
    {.id = "mistral", .dense = true, .usual_layers = true},
    {.id = "mistral4",
     .router = RouterRule{.renormalize = kByDefault, .scaling = 1, .groups = 1, .top_groups = 1},
     .shared = kNShared},
    {.id = "mistral_large4",
     .router = RouterRule{.scaling = 1, .groups = 1, .top_groups = 1},
     .shared = kNShared},
    {.id = "muse_spark", .router = biased_sigmoid(1), .feature = Feature::kNormedLatentExperts},
    {.id = "nemotron_h",
     .router = grouped_sigmoid(1),
     .shared = kAlwaysShared,
     .feature = Feature::kLatentExperts,
     .activation_key = "mlp_hidden_act",
     .default_activation = "relu2"},
    {.id = "olmo2", .dense = true, .usual_layers = true},
    {.id = "olmoe", .usual_layers = true, .router = softmax(kIfAsked)},
    {.id = "openai_privacy_filter",
     .router = softmax(),
     .feature = Feature::kBiases,
     .gating = kGptOss,
     .activation_key = "",
     .router_module = "router"},
    {.id = "param2moe", .router = grouped_sigmoid(2.5), .shared = kNShared},
    {.id = "phimoe", .router = RouterRule{.scoring = kSparseMixer, .renormalize = kNever}},
    {.id = "qwen2", .dense = true, .usual_layers = true},
    {.id = "qwen2_5_vl", .dense = true, .usual_layers = true},
    {.id = "qwen2_vl", .dense = true, .usual_layers = true},
    {.id = "qwen3_5", .dense = true, .usual_layers = true},
    {.id = "qwen3_5_moe",
     .usual_layers = true,
     .router = softmax(),
     .shared = kQwenShared,
     .router_is_linear = false},
    {.id = "qwen3_next",
     .usual_layers = true,
     .router = softmax(kByDefault),
     .shared = kQwenShared},
    {.id = "qwen3_omni_moe", .router = softmax(kByDefault)},
    {.id = "qwen4_exp", .router = softmax(kByDefault), .shared = kQwenShared},
    {.id = "qwen4_moe", .router = softmax(kByDefault), .shared = kQwenShared},
    {.id = "sarvam_mla", .router = grouped_sigmoid(2.5), .shared = kNShared},
    {.id = "sarvam_moe", .router = grouped_sigmoid(2.5), .shared = kNShared},
    {.id = "solar_open", .router = grouped_sigmoid(1), .shared = kNShared},
    as("step3p5", kStep),
    as("step3p7", kStep),
    {.id = "unlimited_ocr", .router = kGroupedSoftmax, .shared = kNShared},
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
