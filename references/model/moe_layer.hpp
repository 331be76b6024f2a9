#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "references/formats/checkpoint.hpp"
#include "references/formats/layouts/stored_module.hpp"
#include "references/base/lookup.hpp"
#include "references/quant/scheme.hpp"
#include "references/quant/weight_matrix.hpp"

namespace qc {

/// The `swiglu_limit` of the gpt-oss models.
inline constexpr double kGptOssLimit = 7;

/// What lies between an expert's projections. g is the output of gate, and u that of up.
struct Activation {
  /// f(g) · u for the first three. kRelu2 is max(u, 0)², in an expert that has no gate.
  enum class Kind { kSilu, kGelu, kGeluTanh, kRelu2 };

  Kind kind = Kind::kSilu;
  /// Unless it is 0, g is at most this, and u is within it either way.
  double limit = 0;

  bool gated() const { return kind != Kind::kRelu2; }
  bool operator==(const Activation&) const = default;
};

/// As a config's `hidden_act` spells them.
inline constexpr EnumNames<Activation::Kind, 4> kActivationNames("activation", "silu", "gelu",
                                                                 "gelu_pytorch_tanh", "relu2");

/// gpt-oss has a bias on each projection, and an activation of its own: g · sigmoid(1.702 g) ·
/// (u + 1), where g is at most the limit, and u is within it either way.
struct GptOssTerms {
  std::vector<double> gate_bias;
  std::vector<double> up_bias;
  std::vector<double> down_bias;
  double limit = kGptOssLimit;
};

/// down(activation(gate x, up x)). gate and up are [intermediate, hidden]; down is their
/// transpose's shape. An expert without a gate has its up in that place too.
struct Expert {
  SharedWeights gate;
  SharedWeights up;
  SharedWeights down;
  /// Null in other architectures.
  std::shared_ptr<const GptOssTerms> gpt_oss;
  Activation activation;

  Index hidden() const { return gate->cols(); }
  Index intermediate() const { return gate->rows(); }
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

/// One mixture-of-experts block of a checkpoint's language model. All failures are InputErrors.
class MoeLayer {
 public:
  /// Reads the routed experts. Throws unless the architecture is known, each tensor of the block
  /// was read or belongs to the router or a shared expert, and each config key that bears on the
  /// experts is understood. A generated case states its `activation`, since its config may pair any
  /// with any architecture.
  MoeLayer(const Checkpoint& checkpoint, Index layer, std::optional<Activation> activation = {});

  /// The layers that have routed experts, in order.
  static std::vector<Index> layers_in(const Checkpoint& checkpoint);

  /// Such as "model.layers.0.mlp".
  const std::string& block() const { return block_; }
  const std::vector<Expert>& experts() const { return experts_; }
  /// That of the first expert's gate projection.
  const Scheme& scheme() const { return scheme_; }
  /// Whether every projection of every expert has that scheme.
  bool uniform() const { return uniform_; }
  /// The checkpoint has one tensor for all experts' gate and up, and one for their down.
  bool stacked() const { return stacked_; }
  /// Whether the config asks to quantize the inputs of any projection.
  bool quantizes_activations() const { return quantizes_activations_; }
  /// The model's float type.
  DType dtype() const;
  Index top_k() const;

  /// Throws if the block computes more than the weighted sum of its routed experts.
  void require_only_routed_experts() const;
  /// Throws unless every tensor and config key of the router is understood.
  Router router() const;

  /// The experts' tensors as they are stored, stacked over experts: "gate_proj.weight_scale", ...
  /// Those that are stored stacked keep their names: "gate_up_proj_blocks", ...
  TensorMap stacked_tensors() const;

 private:
  std::string module_name(Index expert, std::size_t projection) const;
  SharedWeights read(const StoredModule& module);
  Expert read_expert(Index expert);
  Expert read_stacked_expert(Index expert);
  void require_sizes(const Expert& expert, Index number) const;
  void require_stack_heights() const;
  std::vector<std::string> unread_tensors() const;

  const Checkpoint& checkpoint_;
  std::string block_;
  std::array<std::string, 3> projections_;
  Activation activation_;
  bool gpt_oss_ = false;
  bool stacked_ = false;
  Scheme scheme_;
  bool has_scheme_ = false;
  bool quantizes_activations_ = false;
  bool uniform_ = true;
  std::vector<Expert> experts_;
  /// The names of the tensors that `experts_` account for.
  std::set<std::string> read_;
};

}  // namespace qc
