#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "references/formats/checkpoint.hpp"
#include "references/formats/layouts/stored_module.hpp"
#include "references/model/block_spec.hpp"
#include "references/quant/scheme.hpp"

namespace qc {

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
  /// For static activations: what each expert stores for gate and up, or for down.
  std::vector<InputScale> input_scales(bool of_down) const;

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
  ModelSpec spec_;
  BlockSpec block_spec_{spec_};
  const ModelFamily& family_;
  Projections projections_;
  Activation activation_;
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
