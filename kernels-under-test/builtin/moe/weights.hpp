// One projection of all of a rank's experts, as the kernel reads it.
// E experts, N outputs, K inputs, G groups, P codes in a 32-bit word.
#pragma once

#include "builtin/loader/weights.hpp"
#include "builtin/support/tensor.hpp"

namespace builtin::moe {

/// K-first, so that neighbouring lanes read neighbouring words.
struct KernelWeights {
  /// 0 for float weights.
  int bits = 0;
  /// int32 [E, K/P, N], with 4-bit codes shuffled; or float [E, K, N].
  DeviceTensor codes;
  /// [E, G, N]
  DeviceTensor scales;
  /// int32 [E, G, N/P], each one less than the zero point, as in GPTQ.
  DeviceTensor zeros;
  /// int32 [E, F, K]. Empty if groups are runs of a multiple of 32 inputs.
  DeviceTensor group_map;
  /// The codes are E4M3 or E2M1 numbers, and there are no zero points.
  bool float_codes = false;
};

/// Converts stacked weights to the kernel's layout, and moves them to the device.
KernelWeights process_weights(LoadedWeights loaded);

}  // namespace builtin::moe
