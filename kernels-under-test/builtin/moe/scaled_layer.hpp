#pragma once

#include <filesystem>

#include "builtin/linear/scaled_gemm.hpp"
#include "builtin/moe/loader.hpp"
#include "builtin/moe/scaled_weights.hpp"
#include "builtin/quantize/kernels.hpp"

namespace builtin {

/// One rank's share of a MoE layer whose activations are quantized as its weights are: by tensor,
/// by row or by group.
class MoeLayer {
 public:
  MoeLayer(const std::filesystem::path& directory, const std::string& block, Rank tp, Rank ep,
           qc_dtype fp8_type, const Arithmetic& arithmetic);

  const MoeWeights& w13() const { return w13_; }
  const MoeWeights& w2() const { return w2_; }

  void forward(const DeviceTensor& hidden_states, const DeviceTensor& expert_ids,
               const DeviceTensor& expert_weights, const DeviceTensor& output) const;

 private:
  /// A view does not keep its tensors alive.
  struct Quantized {
    DeviceTensor codes;
    DeviceTensor scales;
    ScaledView view;
  };
  Quantized quantized(const DeviceTensor& input, const MoeWeights& weights,
                      const DeviceTensor& stored_scale) const;

  Arithmetic arithmetic_;
  moe::LocalExperts experts_;
  bool scale_by_tensor_ = false;
  MoeWeights w13_;
  MoeWeights w2_;
  /// [1, 1]. Empty unless the checkpoint holds the activations' scales.
  DeviceTensor w13_input_scale_;
  DeviceTensor w2_input_scale_;
};

}  // namespace builtin
