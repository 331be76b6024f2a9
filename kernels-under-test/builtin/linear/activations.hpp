// Quantizes the input of a GEMM, to any format of docs/operations/linear.md.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "builtin/loader/weights.hpp"
#include "builtin/quantize/format_kernels.hpp"

namespace builtin {

struct ActivationFormat {
  static constexpr int kToken = 0;
  static constexpr int kTensor = -1;

  CodeType type;
  int bits;
  Scaling scaling;
  /// The inputs that share a scale, or one of the two above.
  int group_size;
  bool has_zero_points = false;
};

/// The names of the formats that begin with `prefix`, separated by spaces.
std::string activation_formats(const std::string& prefix = "");

struct InputQuantizer {
  std::string name;
  ActivationFormat format;
  /// As the kernel uses it.
  InputScale stored;
};

/// For the input of these weights. With no `name`, the format is the one that their scheme demands,
/// if any. Refuses a name that it does not know.
std::optional<InputQuantizer> input_quantizer(std::string name, const LoadedWeights& weights);

/// QuantizedTokens as a kernel argument.
struct TokensView {
  Format format;
  const std::uint8_t* codes;
  MatrixView scales;
  /// One for each row of `scales`, or null.
  const int* zero_points;

  __device__ float scale(std::int64_t token, int col) const {
    return scales.load(token / format.block_rows, col / format.group_size);
  }
  __device__ int zero_point(std::int64_t token) const {
    return zero_points == nullptr ? 0 : zero_points[token / format.block_rows];
  }
};

struct QuantizedTokens {
  QuantizedTokens(const DeviceTensor& input, const InputQuantizer& quantizer);

  TokensView view() const {
    return {format, codes.data<std::uint8_t>(), scales.matrix(), zero_points.data<int>()};
  }

  Format format;
  /// [M, K], one to a byte.
  DeviceTensor codes;
  /// float32 [M or 1, groups]
  DeviceTensor scales;
  DeviceTensor zero_points;
};

/// The value that each input has once it is quantized, in float32. This is how engines run a format
/// for which the GPU has no matrix instruction.
DeviceTensor quantize_and_back(const DeviceTensor& input, InputQuantizer quantizer);

}  // namespace builtin
