// The data of a QuantizerCase. It is a function of the case alone, which saved cases depend on.
#pragma once

#include "generators/cases/quantize/quantizer_case.hpp"
#include "references/bounds/estimate.hpp"

namespace qc {

/// `input`, and for a norm `weight` and perhaps `residual`.
TensorMap make_inputs(const QuantizerCase& quantizer_case);

/// What calibration might have found for a static format, given what reaches the quantizer. It
/// often falls short of that, so values are clamped.
InputScale calibrate(const QuantizerCase& quantizer_case, const Estimates& values);

}  // namespace qc
