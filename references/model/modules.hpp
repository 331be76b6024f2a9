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

/// The `swiglu_limit` of the gpt-oss models.
inline constexpr double kGptOssLimit = 7;

/// What lies between an expert's projections. g is the output of gate, and u that of up.
struct Activation {
  /// f(g) · u for the first three. kRelu2 is max(u, 0)², in an expert that has no gate. kGptOss is
  /// g · sigmoid(1.702 g) · (u + 1).
  enum class Kind { kSilu, kGelu, kGeluTanh, kRelu2, kGptOss };

  Kind kind = Kind::kSilu;
  /// Unless it is 0, g is at most this, and u is within it either way.
  double limit = 0;

  bool gated() const { return kind != Kind::kRelu2; }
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

struct Router {
  /// [experts, hidden]
  SharedWeights weights;
  Index top_k = 1;
  bool renormalize = false;
  /// Added to the logits. Empty if there is none.
  std::vector<double> bias;
  /// Each expert's score is the sigmoid of its logit, in place of the softmax over all experts. The
  /// next four members apply only then.
  bool sigmoid = false;
  /// Added to the scores for choosing, and not for weighting. Empty if there is none.
  std::vector<double> choice_bias;
  /// Experts are chosen within the best `top_groups` of this many equal runs.
  Index groups = 1;
  Index top_groups = 1;
  /// Added to the sum in renormalizing.
  double epsilon = 0;
  /// A last factor of every weight.
  double scaling = 1;
};

}  // namespace qc
