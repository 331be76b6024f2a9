// The kernels of a linear layer. Each computes output = input · weightsᵀ + bias in float32, and
// rounds once.
#pragma once

#include <quantcheck/mutation.hpp>

#include "builtin/linear/activations.hpp"
#include "builtin/linear/kernel_weights.hpp"

namespace builtin::linear {

/// What one block takes of M, of N, and at a time of K.
inline constexpr int kTileM = 16;
inline constexpr int kTileN = 64;
inline constexpr int kTileK = 128;
/// The tokens of one launch of the decode kernel.
inline constexpr int kDecodeTokens = 8;

/// Where a kernel's sums go.
struct Epilogue {
  MatrixView output;
  /// [1, N], or null.
  MatrixView bias;

  __device__ void store(std::int64_t token, int col, float sum) const {
    std::int64_t at = token * output.row_stride + col;
    if (QC_MUTANT("dense-output-offset-in-int32")) at = static_cast<std::int32_t>(at);
    output.store(0, at, bias.data == nullptr ? sum : sum + bias.load(0, col));
  }
};

/// For many tokens. A block stages a tile of them in shared memory, and sums all of K.
void tiled_gemm(const DeviceTensor& input, const KernelWeights& weights, const Epilogue& epilogue);

/// For so few tokens that tiles would leave the GPU idle. Blocks sum slices of K, and add them in
/// `workspace`, which is float32 [kDecodeTokens, N], and holds zeros before and after.
void decode_gemm(const DeviceTensor& input, const KernelWeights& weights,
                 const DeviceTensor& workspace, Epilogue epilogue);

/// How the integer kernel takes a layer.
struct IntegerPlan {
  /// This many inputs are summed in int32, and lie in one group of each operand.
  int step;
  /// int32 [steps, N]: the weights' sums, by which a zero point of the input is taken back out.
  /// They are already multiplied by a static one. Empty for symmetric activations.
  DeviceTensor column_sums;
};

/// int32 [steps, N]: `factor` times the sum of each step's codes, less their zero points.
DeviceTensor sum_columns(const KernelWeights& weights, int step, int factor);

/// Quantizes the input to int8, and multiplies it by integer weights. K is a multiple of 8.
void integer_gemm(const DeviceTensor& input, const InputQuantizer& quantizer,
                  const KernelWeights& weights, const IntegerPlan& plan, Epilogue epilogue);

}  // namespace builtin::linear
