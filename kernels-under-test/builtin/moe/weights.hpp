// One projection of all of a rank's experts, on its way from the checkpoint to the kernel.
// E experts, N outputs, K inputs, G groups, P codes in a 32-bit word.
#pragma once

#include <optional>

#include "builtin/loader/config.hpp"
#include "builtin/support/tensor.hpp"

namespace builtin::moe {

/// N-first, as compressed-tensors stores it.
struct LoadedWeights {
  /// Nothing for float weights.
  std::optional<IntegerScheme> scheme;
  /// int32 [E, N, K/P], or float [E, N, K].
  HostTensor codes;
  /// [E, N, G]
  HostTensor scales;
  /// int32 [E, N/P, G]. Empty if symmetric.
  HostTensor zeros;
  /// int32 [E, F, K]: each input's group, for each of the F projections that are fused along N.
  /// Empty if groups are runs of inputs.
  HostTensor group_map;
};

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
};

/// Converts loaded weights to the kernel's layout, and moves them to the device.
KernelWeights process_weights(LoadedWeights loaded);

}  // namespace builtin::moe
