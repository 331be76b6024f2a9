// What block-quantized kernels do to their input before they multiply.
#pragma once

#include <vector>

#include "references/base/lookup.hpp"
#include "references/bounds/estimate.hpp"

namespace qc {

/// The int8 formats scale each block by its greatest magnitude over 127.
enum class BlockActivations {
  kFloat,
  /// Blocks of 32, with a float16 scale.
  kQ80,
  /// Blocks of 32, with a sum that stands in for the codes' when a weight's offset is applied.
  kQ81,
  /// Blocks of 256, with a float32 scale.
  kQ8K,
  /// Q8_1 as a CPU makes it: the scale of Q8_0, and a sum that is always of the codes.
  kQ81Codes,
};
inline constexpr EnumNames<BlockActivations, 5> kBlockActivationNames("format of activations",
                                                                      "float", "q8_0", "q8_1",
                                                                      "q8_k", "q8_1_codes");

struct QuantizedActivations {
  /// Scale times code. Where a code could round either way, the estimate spans both.
  Estimates values;
  /// For each group of values, how far the sum that multiplies an offset may be from their own.
  Estimates sum_errors;
};

/// Covers each of `formats`, since a kernel may choose among them by shape. A row of `x` is a
/// multiple of 32 long, and its last Q8_K block may be short. `offset_group` is that of the
/// weights.
QuantizedActivations quantize_activations(const Estimates& x,
                                          const std::vector<BlockActivations>& formats,
                                          Index offset_group);

}  // namespace qc
