// Weights as the dense and the grouped GEMMs read them. There are E experts, of which a linear
// layer has one, G groups along K, and P codes in a 32-bit word.
#pragma once

#include <cstdint>

#include "builtin/loader/weights.hpp"
#include "builtin/support/tensor.hpp"

namespace builtin {

inline constexpr int kGroupMultiple = 32;

/// KernelWeights as a kernel argument.
struct WeightsView {
  /// Rows are [E, K/P] words, or [E, K] floats.
  MatrixView codes;
  /// Rows are [E, G].
  MatrixView scales;
  const std::uint32_t* zeros;
  const float* levels;
  const int* group_map;
  int size_k;
  int groups;
  int fused_projections;
};

/// It is K-first, so that neighbouring lanes read neighbouring words.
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
  /// float32: the value of each code, for codes that have no zero points.
  DeviceTensor levels;

  /// Kernels take all sizes from the tensors, so this refuses any that do not fit each other.
  WeightsView checked_view(int size_k, std::int64_t size_n) const;
};

/// Converts stacked weights to the kernels' layout, and moves them to the device.
KernelWeights process_weights(LoadedWeights loaded);

}  // namespace builtin
