// Reading codes and scales back from the forms in which a quantizer stores them.
#pragma once

#include "generators/cases/quantize/quantizer_case.hpp"
#include "suites/harness/check/trial.hpp"

namespace qc {

/// The values of float codes, and the numbers of others, with one to a cell.
Grid<double> read_codes(const Tensor& stored, const Quantization& format, Packing packing);

/// The shape in which [rows, groups] scales are stored.
Shape stored_shape(ScaleForm form, Index rows, Index groups);
/// The [rows, groups] bytes that swizzled or shuffled scales hold. With `zero_padding`, it expects
/// all other bytes to be zero.
Tensor read_tiled_scales(Trial& trial, const Tensor& stored, ScaleForm form, Index rows,
                         Index groups, bool zero_padding);

}  // namespace qc
