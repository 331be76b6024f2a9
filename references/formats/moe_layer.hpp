#pragma once

#include <array>
#include <string>
#include <vector>

#include "references/formats/checkpoint.hpp"
#include "references/formats/scheme.hpp"
#include "references/formats/weight_matrix.hpp"

namespace qc {

/// down(silu(gate x) * up x). gate and up are [intermediate, hidden]; down is their transpose's
/// shape.
struct Expert {
  SharedWeights gate;
  SharedWeights up;
  SharedWeights down;

  Index hidden() const { return gate->cols(); }
  Index intermediate() const { return gate->rows(); }
};

struct Router {
  /// [experts, hidden]
  SharedWeights weights;
  Index top_k = 1;
  bool renormalize = false;
};

/// One mixture-of-experts block of a checkpoint. All failures are InputErrors.
class MoeLayer {
 public:
  MoeLayer(const Checkpoint& checkpoint, Index layer);

  /// The layers that have routed experts, in order.
  static std::vector<Index> layers_in(const Checkpoint& checkpoint);

  const std::vector<Expert>& experts() const { return experts_; }
  /// That of the first expert's gate projection.
  const Scheme& scheme() const { return scheme_; }
  /// Whether every projection of every expert has that scheme.
  bool uniform() const { return uniform_; }
  /// The model's float type.
  DType dtype() const;
  Index top_k() const;

  /// Throws unless the block is a softmax router and its experts, and nothing more.
  Router router() const;
  /// Throws if the block adds shared experts to the routed ones.
  void require_no_shared_experts() const;

  /// The experts' tensors as they are stored, stacked over experts: "gate_proj.weight_scale", ...
  TensorMap stacked_tensors() const;

 private:
  std::string module_name(Index expert, std::size_t projection) const;
  Expert read_expert(Index expert);

  const Checkpoint& checkpoint_;
  /// Such as "model.layers.0.mlp".
  std::string block_;
  std::array<std::string, 3> projections_;
  Scheme scheme_;
  bool uniform_ = true;
  std::vector<Expert> experts_;
};

}  // namespace qc
