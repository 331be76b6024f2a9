// What the references compute with: a linear layer, and the parts of a MoE block made of those.
#pragma once

#include <optional>
#include <vector>

#include "references/base/lookup.hpp"
#include "references/quant/quantizer.hpp"
#include "references/quant/weight_matrix.hpp"

namespace qc {

/// quantized(x) · weightsᵀ + bias
struct Linear {
  SharedWeights weights;
  /// One for each output, or none.
  std::vector<double> bias;
  /// What is done to the input first, if anything. A rank quantizes only what it holds.
  std::optional<Quantizer> input;
};

/// The `swiglu_limit` and `swiglu_alpha` of the gpt-oss models.
inline constexpr double kGptOssLimit = 7;
inline constexpr double kGptOssAlpha = 1.702;

/// What lies between an expert's projections. g is the output of gate, and u that of up.
struct Activation {
  /// f(g) · u for the first three. kRelu2 is max(u, 0)², in an expert that has no gate. kGptOss is
  /// g · sigmoid(alpha · g) · (u + 1).
  enum class Kind { kSilu, kGelu, kGeluTanh, kRelu2, kGptOss };

  Kind kind = Kind::kSilu;
  /// Unless it is 0, g is at most this, and u is within it either way.
  double limit = 0;

  // No bound is derived for other values of the rest.

  double alpha = kGptOssAlpha;
  /// The limit holds f(g), and not g.
  bool limits_after = false;
  /// Unless they are 0, SiLU's factor g and u each become cap · tanh(value / cap).
  double gate_cap = 0;
  double up_cap = 0;

  bool gated() const { return kind != Kind::kRelu2; }
  bool has_bound() const { return *this == Activation{kind, limit}; }
  bool operator==(const Activation&) const = default;
};

/// As a config's `hidden_act` spells them. It has no word for kGptOss.
inline constexpr EnumNames<Activation::Kind, 4> kActivationNames("activation", "silu", "gelu",
                                                                 "gelu_pytorch_tanh", "relu2");

/// down(activation(gate x, up x)). gate and up are [intermediate, hidden], and down is
/// [hidden, intermediate]. An expert without a gate has its up in that place too.
struct Expert {
  Linear gate;
  Linear up;
  Linear down;
  Activation activation;

  Index hidden() const { return up.weights->cols(); }
  Index intermediate() const { return up.weights->rows(); }
};

/// x / sqrt(mean(x²) + epsilon) · weight
struct RmsNorm {
  std::vector<double> weight;
  double epsilon = 0;
  /// The weight multiplies x before the norm is taken.
  bool weight_first = false;
};

/// How a logit becomes a score. kSparseMixer is Phi-MoE's: each choice in turn gets a softmax over
/// the remaining logits that are near its own.
enum class Scoring { kSoftmax, kSigmoid, kSqrtSoftplus, kSparseMixer };
/// As configs spell them.
inline constexpr EnumNames<Scoring, 4> kScoringNames("scoring function", "softmax", "sigmoid",
                                                     "sqrtsoftplus", "sparsemixer");

/// From a token to its experts and their weights. After `renormalize`, the members are in the order
/// in which they apply.
struct Router {
  /// [experts, hidden]
  SharedWeights weights;
  Index top_k = 1;
  /// The chosen experts' scores are divided by their sum.
  bool renormalize = false;

  std::optional<RmsNorm> input_norm;
  /// Added to the logits. Empty if there is none.
  std::vector<double> bias;
  double logit_scale = 1;
  /// Unless it is 0, a logit becomes cap · tanh(logit / cap).
  double logit_cap = 0;
  Scoring scoring = Scoring::kSoftmax;
  /// For kSparseMixer: half the relative distance within which a logit is near.
  double jitter = 0;
  /// Added to the scores for choosing, and not for weighting. Empty if there is none.
  std::vector<double> choice_bias;
  /// That bias is added to the logits instead.
  bool chooses_by_logits = false;
  /// Experts are chosen within the best `top_groups` of this many equal runs. A run is as good as
  /// the sum of its `group_leaders` best.
  Index groups = 1;
  Index top_groups = 1;
  Index group_leaders = 2;
  /// The last experts, this many, are chosen for every token, besides its `top_k`.
  Index always_chosen = 0;
  /// Added to the sum in renormalizing.
  double epsilon = 0;
  /// The last factors of a weight: one for all experts, and one for each, or none.
  double scaling = 1;
  std::vector<double> expert_scales;
};

/// All from a layer's hidden states to its output, in the order in which it applies. Most
/// architectures have only the first three members.
struct MoeBlock {
  Router router;
  std::vector<Expert> experts;
  /// Every token goes through it. Several shared experts are stored as one wider one.
  std::optional<Expert> shared;

  /// Routed experts of another width than the hidden states lie between these projections.
  std::optional<Linear> into_experts;
  std::optional<RmsNorm> input_norm;
  /// A router weight multiplies its expert's input, and not the output.
  bool weights_on_input = false;
  /// This many further experts return their input.
  Index identity_experts = 0;
  /// Of each routed expert's output, or none.
  std::vector<RmsNorm> expert_norms;
  std::optional<Linear> from_experts;

  std::optional<RmsNorm> shared_norm;
  /// [1, hidden]. Its sigmoid weighs the shared expert.
  std::optional<Linear> shared_gate;

  /// These apply to the sum of routed and shared experts.
  double output_scale = 1;
  std::vector<double> output_bias;
  std::optional<RmsNorm> output_norm;
};

}  // namespace qc
