#pragma once

#include <string>
#include <string_view>

#include "builtin/moe/kernels.hpp"
#include "builtin/moe/loader.hpp"

namespace builtin::moe {

/// One correct way to run the layer. Real engines differ in these ways, and none may raise an
/// alarm.
struct Variant {
  std::string_view name;
  /// The tightest numerics preset that describes it.
  std::string_view numerics;
  int k_slice;
  bool round_weights;
  /// The second GEMM applies the router weights and sums over experts.
  bool fused_sum;
};

/// Throws for an unknown name.
const Variant& variant_named(const std::string& name);

/// One rank's share of a MoE layer.
class Layer {
 public:
  Layer(LoadedLayer loaded, const Variant& variant)
      : loaded_(std::move(loaded)), variant_(variant) {}

  void process();
  const KernelWeights& w13() const { return w13_; }
  const KernelWeights& w2() const { return w2_; }

  AlignedSlots align(const DeviceTensor& expert_ids) const;
  void gate_up(const DeviceTensor& hidden_states, const AlignedSlots& aligned,
               const DeviceTensor& output, const DeviceTensor& slot_weights = {}) const;
  void down(const DeviceTensor& activated, const AlignedSlots& aligned,
            const DeviceTensor& output) const;
  /// With `weights_on_input`, a router weight multiplies its expert's input, and not the output.
  void forward(const DeviceTensor& hidden_states, const DeviceTensor& expert_ids,
               const DeviceTensor& expert_weights, const DeviceTensor& output,
               bool weights_on_input = false) const;

 private:
  GemmOptions gemm_options(const DeviceTensor& bias) const;

  LoadedLayer loaded_;
  const Variant& variant_;
  /// Of the first GEMM.
  std::int64_t size_n_ = 0;
  KernelWeights w13_;
  KernelWeights w2_;
  DeviceTensor w13_bias_;
  DeviceTensor w2_bias_;
};

}  // namespace builtin::moe
