// Weights whose GEMM takes activations that are quantized as the weights are: by tensor, by row or
// by group.
#pragma once

#include "builtin/linear/scaled_gemm.hpp"
#include "builtin/loader/weights.hpp"

namespace builtin::moe {

/// A view, and the tensors that it needs to stay alive.
struct QuantizedInput {
  DeviceTensor codes;
  DeviceTensor scales;
  ScaledView view;
};

/// One projection of all of a rank's E experts. FP8 and MXFP4 are laid out as in AITER.
struct ScaledWeights {
  /// [E, N, bytes of a row], in the (16, 16) shuffle unless they are int8.
  DeviceTensor codes;
  /// float32 [E, N / block_rows, groups]; or e8m0 bytes [E · N, groups], padded and shuffled.
  DeviceTensor scales;
  std::int64_t block_rows = 1;
  std::int64_t group_size = 0;
  /// One scale serves all rows of an input.
  bool input_by_tensor = false;
  /// That scale, [1, 1], if the checkpoint holds it.
  DeviceTensor input_scale;
  Arithmetic arithmetic;

  QuantizedInput quantized(const DeviceTensor& input) const;
  /// Sets the stride of `experts` itself.
  void multiply(const QuantizedInput& input, ExpertChoice experts,
                const DeviceTensor& output) const;
};

/// Converts the stacked FP8 or MXFP4 weights of that many experts, and moves them to the device.
/// Refuses any others.
ScaledWeights process_fp8_weights(LoadedWeights loaded, std::int64_t experts, qc_dtype fp8_type,
                                  const Arithmetic& arithmetic);

/// The same for W8A8 weights.
ScaledWeights process_int8_weights(LoadedWeights loaded);

}  // namespace builtin::moe
