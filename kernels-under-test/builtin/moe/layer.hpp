#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "builtin/linear/activations.hpp"
#include "builtin/moe/kernels.hpp"
#include "builtin/moe/loader.hpp"
#include "builtin/moe/scaled_weights.hpp"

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

/// Asks for FP8 or MXFP4 activations, whichever the weights are.
struct Fp8Activations {
  qc_dtype fp8_type;
  Arithmetic arithmetic;
};

/// A projection in the form that its kernel reads: the grouped GEMM, or the scaled GEMM.
using ProcessedWeights = std::variant<KernelWeights, ScaledWeights>;

/// A batch's choices of experts.
struct Routing {
  /// int32 [M, top_k]
  DeviceTensor expert_ids;
  /// Only the grouped GEMM needs this.
  AlignedSlots aligned;
};

/// One rank's share of a MoE layer. It picks its kernels by the scheme.
class Layer {
 public:
  /// `activations` names the format that both GEMMs' inputs are quantized to, if any. With `fp8`,
  /// the layer runs on the scaled GEMM, with weights that are laid out as in AITER.
  Layer(LoadedLayer loaded, const Variant& variant, const std::string& activations = "",
        std::optional<Fp8Activations> fp8 = {});

  void process();
  const ProcessedWeights& w13() const { return w13_; }
  const ProcessedWeights& w2() const { return w2_; }

  Routing route(const DeviceTensor& expert_ids) const;
  /// `slot_weights`, if given, multiply the hidden states.
  void gate_up(const DeviceTensor& hidden_states, const Routing& routing,
               const DeviceTensor& output, const DeviceTensor& slot_weights = {}) const;
  void down(const DeviceTensor& activated, const Routing& routing,
            const DeviceTensor& output) const;
  /// With `weights_on_input`, a router weight multiplies its expert's input, and not the output.
  void forward(const DeviceTensor& hidden_states, const DeviceTensor& expert_ids,
               const DeviceTensor& expert_weights, const DeviceTensor& output,
               bool weights_on_input = false) const;

 private:
  void process_for_fp8(const Fp8Activations& fp8);
  GemmOptions gemm_options(const DeviceTensor& bias) const;
  ExpertChoice choice_of(const Routing& routing, const DeviceTensor& input) const;

  LoadedLayer loaded_;
  const Variant& variant_;
  std::optional<Fp8Activations> fp8_;
  /// What comes before the grouped GEMM, which takes floats.
  std::optional<InputQuantizer> w13_input_;
  std::optional<InputQuantizer> w2_input_;
  /// Of the first GEMM.
  std::int64_t size_n_ = 0;
  ProcessedWeights w13_;
  ProcessedWeights w2_;
  DeviceTensor w13_bias_;
  DeviceTensor w2_bias_;
};

}  // namespace builtin::moe
