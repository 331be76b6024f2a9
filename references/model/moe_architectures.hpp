// The MoE architectures that the references know, as transformers 5 defines them.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "references/base/grid.hpp"

namespace qc {

/// How a router turns logits into weights. Each number is the default of a config key.
struct RouterRule {
  /// Whether the chosen experts' weights are divided by their sum. The last two follow
  /// `norm_topk_prob`, and differ where it is absent.
  enum class Renormalize { kAlways, kNever, kByDefault, kIfAsked };

  /// The linear module that gives the logits, by its name in the block.
  std::string_view module = "gate";
  /// "softmax" or "sigmoid".
  std::string_view scoring = "softmax";
  /// A key that picks the scoring instead. Its softmax is over the chosen experts alone.
  std::string_view scoring_key;
  Renormalize renormalize = Renormalize::kAlways;
  /// Added to the sum in renormalizing.
  double epsilon = 0;
  /// A tensor of the block that is added to the scores for choosing, and not for weighting.
  std::string_view choice_bias;
  /// A key that turns that tensor off.
  std::string_view choice_bias_key;
  /// `routed_scaling_factor`, `n_group` and `topk_group`. 0: the router does not read the key.
  double scaling = 0;
  Index groups = 0;
  Index top_groups = 0;
};

/// Experts that every token goes through. No reference computes them.
struct SharedExpertRule {
  /// The key that is 0 in a model without them.
  std::string_view key;
  /// Whether a model has them if that key is absent.
  bool by_default = true;
};

struct MoeArchitecture {
  /// What lies between an expert's projections: the activation alone, or within `swiglu_limit`, or
  /// a bias on each projection, with an activation of its own.
  enum class Gating { kPlain, kClamped, kGptOss };

  /// The `model_type` of the language model.
  std::string_view id;
  /// Absent if no reference computes it. The layer then needs its routing given.
  std::optional<RouterRule> router;
  std::optional<SharedExpertRule> shared;
  Gating gating = Gating::kPlain;
  /// Empty if the activation is always the default one.
  std::string_view activation_key = "hidden_act";
  std::string_view default_activation = "silu";
  /// False where the experts lie directly in the decoder layer, with no module around them.
  bool has_block = true;
  /// Keys that leave the routed experts alone, though their names suggest otherwise. Spaces part
  /// them.
  std::string_view inert_keys;
};

std::span<const MoeArchitecture> moe_architectures();

}  // namespace qc
