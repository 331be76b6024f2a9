#pragma once

#include "builtin/loader/weights.hpp"
#include "builtin/support/scaled_view.hpp"

namespace builtin {

/// One projection of all of a rank's experts, as AITER lays it out. There are E experts.
struct MoeWeights {
  /// [E, N, bytes of a row], in the (16, 16) shuffle.
  DeviceTensor codes;
  /// float32 [E, N / block_rows, groups]; or e8m0 bytes [E · N, groups], padded and shuffled.
  DeviceTensor scales;
  std::int64_t block_rows = 1;
  std::int64_t group_size = 0;

  ScaledView view() const;
};

/// Converts the stacked FP8 or MXFP4 weights of that many experts, and moves them to the device.
/// Refuses any others.
MoeWeights process_moe_weights(LoadedWeights loaded, std::int64_t experts, qc_dtype fp8_type);

}  // namespace builtin
