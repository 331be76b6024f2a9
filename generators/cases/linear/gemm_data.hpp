// The operands of the block-scaled GEMM.
#pragma once

#include "generators/space/random.hpp"
#include "generators/weights/quantized_matrix.hpp"

namespace qc {

/// Inputs that share a scale, and the weights' outputs that do.
inline constexpr Index kGemmBlock = 128;

/// FP8 codes, with a float32 scale for each `block_rows` by kGemmBlock of them.
struct BlockScaled {
  Tensor codes;
  Tensor scales;
  Index block_rows = 1;

  /// The logical values.
  std::shared_ptr<QuantizedMatrix> values() const;
  Grid<double> dequantize() const { return values()->dequantize(); }
};

// Each draws from all finite codes, and gives every block a magnitude of its own.

BlockScaled make_gemm_weights(DType fp8_type, Index outputs, Index width, Random random);
/// A one-hot row makes each output show a single weight.
BlockScaled make_gemm_input(DType fp8_type, Index rows, Index width, bool one_hot, Random random);

}  // namespace qc
