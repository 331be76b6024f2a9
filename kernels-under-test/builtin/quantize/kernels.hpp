// The kernels that quantize activations.
#pragma once

#include "builtin/support/arithmetic.hpp"
#include "builtin/support/scaled_view.hpp"

namespace builtin {

/// Where a group's scale comes from. e2m1 codes always have MX scales.
enum class ScaleSource {
  kAmax,
  /// Rounded up to a power of two.
  kAmaxPowerOfTwo,
  /// It is in memory already.
  kGiven,
};

struct QuantizeTarget {
  ScaledView output;
  ScaleSource source = ScaleSource::kAmax;
  Arithmetic arithmetic;
};

/// One normalized input. All but `input` may be empty.
struct NormTensors {
  /// [splits, rows, width] or [rows, width]
  DeviceTensor input;
  DeviceTensor residual;
  DeviceTensor weight;
  float epsilon = 0;
  /// Outputs: the sum of the splits and the residual, and its norm.
  DeviceTensor sum;
  DeviceTensor normed;
};

/// Sums the splits and the residual. With a weight it normalizes that, and with a target it
/// quantizes the result. Intermediates are rounded, if at all, to `dtype`.
void sum_norm_quantize(const NormTensors& tensors, qc_dtype dtype, const QuantizeTarget& target);

/// Quantizes [rows, width], or [rows, heads, head size] as if it were flattened.
void quantize(const DeviceTensor& input, const QuantizeTarget& target);

/// Writes the one scale of a target that serves all of `input`.
void scale_whole_tensor(const DeviceTensor& input, const QuantizeTarget& target);

}  // namespace builtin
