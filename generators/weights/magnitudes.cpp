#include "generators/weights/magnitudes.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "generators/layouts/encoder.hpp"

namespace qc {
namespace {

constexpr Index kLargestExponent = 40;
/// The least and the greatest scale of a generated matrix, the first with a full significand.
constexpr std::array kExtremeScales{0x1.82p-14, 1.0};

}  // namespace

bool holds_exponent(const Scheme& scheme, DType dtype, Index exponent) {
  if (std::abs(exponent) > kLargestExponent) return false;
  const Encoder& encoder = encoder_of(scheme.layout);
  const double factor = power_of_two(static_cast<int>(exponent));
  const bool may_be_subnormal =
      scheme.weights.element == Element::kInteger && scheme.weights.block_rows == 1;
  if (may_be_subnormal && dtype == DType::kF16 && exponent == kSubnormalExponent) return true;
  return std::ranges::all_of(kExtremeScales, [&](double scale) {
    // Engines keep scales and dequantized weights in the model's type.
    return round_to(dtype, scale * factor) == scale * factor &&
           (encoder.has_matrix_scale || encoder.storable_scale(scale * factor, dtype) ==
                                            encoder.storable_scale(scale, dtype) * factor);
  });
}

void multiply_weights(QuantizedMatrix& matrix, Index exponent, DType dtype) {
  if (exponent == 0) return;
  const Encoder& encoder = encoder_of(matrix.scheme.layout);
  const double factor = power_of_two(static_cast<int>(exponent));
  for (double& scale : matrix.scales.cells())
    scale =
        encoder.has_matrix_scale ? scale * factor : encoder.storable_scale(scale * factor, dtype);
  if (encoder.has_matrix_scale) matrix.matrix_scale *= factor;
}

Tensor times_power_of_two(const Tensor& values, Index exponent) {
  if (exponent == 0) return values;
  const double factor = power_of_two(static_cast<int>(exponent));
  return Tensor::generate(values.dtype(), values.shape(),
                          [&](Index i) { return values.at(i) * factor; });
}

bool may_limit_inputs(const Scheme& scheme, Index exponent) {
  constexpr Index kBelowAnyCap = 7;
  const Encoder& encoder = encoder_of(scheme.layout);
  if (!scheme.activations) return false;
  const ActivationQuantization& format = *scheme.activations;
  const bool fp8_tokens =
      format.element != Element::kInteger && format.group_size == 0 && !format.by_tensor();
  return exponent < 0 || (exponent > kBelowAnyCap && fp8_tokens && !encoder.is_unpacked());
}

Tensor with_outliers(const Tensor& tokens, double factor, Random random) {
  constexpr Index kWidestGroup = 128;
  constexpr double kLargestValue = 3;
  Grid<double> values = tokens.to_grid();
  const std::vector<Index> channels = random.permutation(values.cols());
  for (Index row = 0; row < values.rows(); ++row) {
    for (const Index col : std::span(channels).first(std::min<Index>(2, values.cols())))
      values(row, col) = factor * std::clamp(values(row, col), -kLargestValue, kLargestValue);
  }
  // The first and the last token keep their values, since either may be sent alone.
  if (values.rows() > 3) {
    std::ranges::fill(values.row(1), 0);
    std::ranges::fill(values.row(2).first((values.cols() - 1) / kWidestGroup * kWidestGroup), 0);
  }
  return Tensor::from_grid(tokens.dtype(), values);
}

bool may_have_negative_scales(const Scheme& scheme) {
  const Quantization& weights = scheme.weights;
  return weights.element == Element::kInteger && weights.symmetric && weights.group_size != 0 &&
         weights.block_rows == 1;
}

void negate_some_scales(QuantizedMatrix& matrix, Random random) {
  for (double& scale : matrix.scales.cells()) scale *= random.below(2) == 0 ? 1 : -1;
}

void add_zero_groups(QuantizedMatrix& matrix, DType dtype, Random random) {
  const Encoder& encoder = encoder_of(matrix.scheme.layout);
  const Index zero_row = random.below(matrix.rows());
  for (Index row = 0; row < matrix.rows(); ++row) {
    std::vector<bool> is_zero(matrix.groups());
    for (Index group = 0; group < matrix.groups(); ++group) {
      is_zero[group] = row == zero_row || random.below(8) == 0;
      if (is_zero[group] && matrix.scheme.weights.block_rows == 1)
        matrix.scales(row, group) = matrix.matrix_scale * encoder.storable_scale(0, dtype);
    }
    for (Index col = 0; col < matrix.cols(); ++col) {
      if (is_zero[matrix.group_map[col]]) matrix.levels.set(row, col, matrix.zero_at(row, col));
    }
  }
}

}  // namespace qc
