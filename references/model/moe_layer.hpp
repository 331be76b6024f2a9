#pragma once

#include <optional>
#include <string>
#include <vector>

#include "references/model/stored_experts.hpp"

namespace qc {

/// The routed experts of one block, as the operations that are given the routing take them. All
/// failures are InputErrors.
class MoeLayer {
 public:
  /// Throws unless the architecture is known, the experts have names and an activation that those
  /// operations know, each of their tensors was read, and each config key that bears on them is
  /// understood. A generated case states its `activation`, since its config may pair any with any
  /// architecture.
  MoeLayer(const Checkpoint& checkpoint, Index layer, std::optional<Activation> activation = {});

  /// Such as "model.layers.0.mlp".
  const std::string& block() const { return block_.name(); }
  const std::vector<Expert>& experts() const { return stored_.experts; }
  /// That of the first expert's gate projection.
  const Scheme& scheme() const { return stored_.scheme; }
  /// Whether every projection of every expert has that scheme.
  bool uniform() const { return stored_.uniform; }
  /// The checkpoint has one tensor for all experts' gate and up, and one for their down.
  bool stacked() const { return stored_.stacked; }
  /// Whether the config asks to quantize the inputs of any projection.
  bool quantizes_activations() const { return stored_.quantizes_activations; }
  /// The model's float type.
  DType dtype() const;
  Index top_k() const;
  /// For static activations: what each expert stores for gate and up, or for down.
  std::vector<InputScale> input_scales(bool of_down) const;

  /// The experts' tensors as they are stored, stacked over experts: "gate_proj.weight_scale", ...
  /// Those that are stored stacked keep their names: "gate_up_proj_blocks", ...
  TensorMap stacked_tensors() const;

 private:
  StoredModule module(Index expert, std::size_t projection) const;
  void require_usual_form(const BlockSpec& spec) const;

  StoredBlock block_;
  ModelSpec model_;
  Index layer_;
  StoredExperts stored_;
};

/// One tensor of each expert's module, as `moe.experts` gets them: stacked, and text padded with
/// spaces to one length.
Tensor stack_over_experts(std::vector<Tensor> tensors);

}  // namespace qc
