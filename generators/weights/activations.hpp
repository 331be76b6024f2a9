// What inputs need when they are to be quantized.
#pragma once

#include "generators/space/random.hpp"
#include "references/quant/quantizer.hpp"

namespace qc {

/// What calibration stores for static activations that reached about `amax`. The scale is exact in
/// `dtype`.
InputScale calibrated(const ActivationQuantization& activations, double amax, DType dtype,
                      Random& random);

/// Moves the inputs whose code depends on how an implementation divides. Each would widen the bound
/// of every output.
Tensor without_ties(const Tensor& inputs, const Quantizer& quantizer);

}  // namespace qc
