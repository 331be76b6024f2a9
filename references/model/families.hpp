// The architectures that the references, the generators and the audit know, as transformers 5
// defines them.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "references/model/modules.hpp"

namespace qc {

/// How a router turns logits into weights. Each number is the default of a config key.
struct RouterRule {
  /// Whether the chosen experts' weights are divided by their sum. The last two follow
  /// `norm_topk_prob`, and differ where it is absent.
  enum class Renormalize { kAlways, kNever, kByDefault, kIfAsked };
  /// What a tensor with a value for each expert is added to, for choosing and not for weighting.
  /// The config can turn the last one off.
  enum class ChoiceBias { kNone, kOnScores, kOnLogits, kOnScoresByDefault };

  Scoring scoring = Scoring::kSoftmax;
  /// The config may name another scoring.
  bool reads_scoring = false;
  Renormalize renormalize = Renormalize::kAlways;
  /// Added to the sum in renormalizing.
  double epsilon = 0;
  ChoiceBias choice_bias = ChoiceBias::kNone;
  /// `routed_scaling_factor`, `n_group` and `topk_group`. 0: the router does not read the key.
  double scaling = 0;
  Index groups = 0;
  Index top_groups = 0;
  /// Groups count only if `topk_method` asks for them, and each is as good as its best expert.
  bool groups_if_asked = false;
};

/// Experts that every token goes through.
struct SharedExpertRule {
  /// The key that is 0 in a model without them.
  std::string_view key;
  /// Whether a model has them if that key is absent.
  bool by_default = false;
  /// Their name in the block, for a family with usual layers.
  std::string_view module;
  /// A `shared_expert_gate` weighs their output.
  bool gated = false;
  /// They are a module of the decoder layer, and no part of the block.
  bool beside_block = false;
};

/// What an architecture's block has beyond a router, routed experts and shared ones.
enum class BlockFeature {
  kNone,
  /// The router and each expert's projections add a bias.
  kBiases,
  kWeightsOnInput,
  /// `zero_expert_num` more experts return their input.
  kIdentityExperts,
  /// The shared experts are apart, and the router weighs them with the chosen ones.
  kRoutedSharedExperts,
  /// `shared_expert_combination_strategy` may halve the sum. A softmax is always renormalized.
  kAveragedSharedExperts,
  kUnclampedSharedExperts,
  /// The routed experts lie between two projections if there is a `moe_latent_size`.
  kLatentExperts,
  /// They always do, with a norm on either side, and the logits have an `output_multiplier`.
  kNormedLatentExperts,
  /// Each expert's output has a norm of its own. Stacked experts are stored inputs first.
  kNormedExperts,
  kNormedOutput,
  kOutputBias,
  /// The router norms its input, and has a factor for each expert's weight.
  kNormedRouter,
  /// By `moe_router_logit_softcapping`.
  kCappedLogits,
};

enum class Attention {
  kPlain,
  /// Queries, keys and values have biases.
  kBiased,
  /// Queries and keys are normalized.
  kNormed,
  /// Queries, keys and values come from low-rank projections.
  kLatent,
  /// Every projection has a bias, and every head a sink.
  kSinks,
};

/// The names of gate, up and down.
using Projections = std::array<std::string_view, 3>;
inline constexpr Projections kProjections{"gate_proj", "up_proj", "down_proj"};
inline constexpr Projections kMixtralProjections{"w1", "w3", "w2"};
inline constexpr std::string_view kVisionPrefix = "model.visual";

/// One architecture: what its code settles, and its config does not say.
struct ModelFamily {
  /// What lies between an expert's projections: the activation alone, or within `swiglu_limit`
  /// before it, or within a limit for each layer after it, or that of gpt-oss, or SiLU under caps.
  enum class Gating { kPlain, kClamped, kClampedAfter, kGptOss, kCapped };

  /// The language model's `model_type`, without "_text".
  std::string_view id;
  bool dense = false;
  /// Each layer has attention and a feed-forward block, under the names in this row. So its modules
  /// can be listed from a config. Otherwise only the MoE block is known.
  bool usual_layers = false;

  /// Absent if no reference computes it. The layer then needs its routing given.
  std::optional<RouterRule> router;
  SharedExpertRule shared;
  BlockFeature feature = BlockFeature::kNone;
  Gating gating = Gating::kPlain;
  /// Empty if the activation is always the default one.
  std::string_view activation_key = "hidden_act";
  std::string_view default_activation = "silu";
  /// Keys that leave the block alone, though their names suggest otherwise. Spaces part
  /// them.
  std::string_view inert_keys;

  /// The module around the experts. Empty where they lie directly in the decoder layer.
  std::string_view moe_block = "mlp";
  /// The module that gives the logits, by its name in the block.
  std::string_view router_module = "gate";
  /// Whether engines build that module as a Linear.
  bool router_is_linear = true;
  Projections projections = kProjections;

  /// The model's class. Only a family that the generators write has it, and the members after it.
  std::string_view architecture;
  Attention attention = Attention::kPlain;
  std::string_view experts_key = "num_experts";
  /// Whether the first layers can be dense.
  bool mixes_layers = false;
  bool has_vision = false;

  bool has_experts() const { return !dense; }
  /// Its experts are stacked, and have a layout and an activation of their own.
  bool is_gpt_oss() const { return id == "gpt_oss"; }
  bool can_have_draft() const { return attention == Attention::kLatent; }
  std::string_view text_prefix() const { return has_vision ? "model.language_model" : "model"; }
};

/// Null if the `model_type` is not known.
const ModelFamily* find_family(std::string_view model_type);
/// Those that the generators write, the plainest first.
std::span<const ModelFamily> generated_families();
/// One of those. Throws InputError for any other.
const ModelFamily& model_family(std::string_view id);

}  // namespace qc
