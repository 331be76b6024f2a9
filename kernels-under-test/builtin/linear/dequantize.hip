#include <quantcheck/mutation.hpp>

#include "builtin/linear/activations.hpp"

namespace builtin {
namespace {

constexpr int kThreads = 64;
/// With more tokens than this, each block takes several in turn.
constexpr std::int64_t kMostBlocks = 64;

__global__ void dequantize_kernel(TokensView tokens, MatrixView values) {
  for (std::int64_t token = blockIdx.x; token < values.rows; token += gridDim.x) {
    const auto zero_point = static_cast<float>(tokens.zero_point(token));
    for (int col = threadIdx.x; col < values.cols; col += kThreads) {
      const float level = level_of(tokens.format.type, tokens.codes[token * values.cols + col]);
      values.store(token, col, tokens.scale(token, col) * (level - zero_point));
    }
  }
}

}  // namespace

DeviceTensor quantize_and_back(const DeviceTensor& input, InputQuantizer quantizer) {
  ActivationFormat& format = quantizer.format;
  if (QC_MUTANT("mxfp6-activations-fall-through") && format.bits == 6) return input;
  if (QC_MUTANT("token-scale-keeps-hidden-axis") && format.group_size == ActivationFormat::kToken)
    format.group_size = 1;
  const QuantizedTokens tokens(input, quantizer);
  DeviceTensor values(QC_FLOAT32, input.shape());
  runtime::launch(dequantize_kernel, smaller(input.size(0), kMostBlocks), kThreads, tokens.view(),
                  values.matrix());
  return values;
}

}  // namespace builtin
