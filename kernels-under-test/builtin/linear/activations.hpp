// Quantizes the input of a GEMM, to any format of docs/operations/linear.md.
#pragma once

#include <optional>
#include <string>

#include "builtin/loader/weights.hpp"
#include "builtin/support/elements.hpp"
#include "builtin/support/tensor.hpp"

namespace builtin {

enum class ScaleRule {
  kAmax,
  /// That, rounded up to a power of two.
  kPowerOfTwo,
  /// The `even` rule of MX.
  kMx,
  /// From the least and the greatest value, with a zero point.
  kRange,
  kStatic,
  kStaticWithZeroPoint,
  /// An E4M3 number times the static scale.
  kTwoLevel,
};

struct ActivationFormat {
  static constexpr int kToken = 0;
  static constexpr int kTensor = -1;

  Element element;
  /// The inputs that share a scale, or one of the two above.
  int group_size;
  ScaleRule rule;

  bool has_zero_points() const {
    return rule == ScaleRule::kRange || rule == ScaleRule::kStaticWithZeroPoint;
  }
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

struct Int8Activations {
  /// [M, K], where K is rounded up to whole words, and the added codes stand for zero.
  DeviceTensor codes;
  /// float32 and int32 [M, groups]
  DeviceTensor scales;
  DeviceTensor zero_points;
};

/// For a format of int8 codes.
Int8Activations quantize_to_int8(const DeviceTensor& input, const InputQuantizer& quantizer);

/// The value that each input has once it is quantized, in float32. This is how engines run a format
/// for which the GPU has no matrix instruction.
DeviceTensor quantize_and_back(const DeviceTensor& input, const InputQuantizer& quantizer);

}  // namespace builtin
