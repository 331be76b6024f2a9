// Data as real models have it: far from 1, with outliers, and with zeros.
#pragma once

#include "generators/space/random.hpp"
#include "generators/weights/quantized_matrix.hpp"

namespace qc {

/// It takes the usual scales of integer codes among float16's subnormal numbers.
inline constexpr Index kSubnormalExponent = -10;

/// Whether a generated matrix's scales can be stored after they are multiplied by 2^exponent. Those
/// of integer codes may become subnormal, and are then rounded again.
bool holds_exponent(const Scheme& scheme, DType dtype, Index exponent);
void multiply_weights(QuantizedMatrix& matrix, Index exponent, DType dtype);
Tensor times_power_of_two(const Tensor& values, Index exponent);

/// Whether a correct kernel may treat inputs of about 2^exponent in a way of its own. Quantizers
/// raise a tiny amax to a floor, and a checkpoint may cap the amax of FP8 tokens at 1,200.
bool may_limit_inputs(const Scheme& scheme, Index exponent);

/// Makes two channels of every token about `factor` times as large. Where there are several tokens,
/// one becomes zero, and another keeps only its last group.
Tensor with_outliers(const Tensor& tokens, double factor, Random random);
/// Quantizers that use the whole range of symmetric codes, such as AutoRound, give a group's scale
/// the sign that puts its largest weight at the lowest code.
bool may_have_negative_scales(const Scheme& scheme);
void negate_some_scales(QuantizedMatrix& matrix, Random random);
/// Makes a row zero, and one group in eight. Such a group's scale is zero too, where it can be.
void add_zero_groups(QuantizedMatrix& matrix, DType dtype, Random random);

}  // namespace qc
