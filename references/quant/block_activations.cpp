#include "references/quant/block_activations.hpp"

#include <algorithm>
#include <cmath>

#include "references/bounds/estimate.hpp"
#include "references/formats/layouts/ggml_blocks.hpp"

namespace qc {
namespace {

constexpr double kLargestCode = 127;
/// Kernels divide by the scale or multiply by its inverse, and then multiply scales together.
constexpr double kScaleError = 4 * kUnitRoundoff;
constexpr double kHalfRoundoff = 0x1p-11;

/// The scale that values are divided by.
Interval divisor_of(std::span<const Estimate> block) {
  Interval peak{0, 0};
  for (const Estimate& x : block) {
    peak.low = std::max(peak.low, std::abs(x.value) - x.bound());
    peak.high = std::max(peak.high, std::abs(x.value) + x.bound());
  }
  return {peak.low / kLargestCode * (1 - kScaleError),
          peak.high / kLargestCode * (1 + kScaleError)};
}

/// The scale that codes are multiplied by.
Interval stored_scale(Interval divisor, BlockActivations format) {
  if (format == BlockActivations::kQ8K) return divisor;
  const Interval half{kFloat16.round(divisor.low), kFloat16.round(divisor.high)};
  if (format == BlockActivations::kQ80) return half;
  // ggml's GPU kernels keep Q8_1's scale in either width, and may round the product of a weight's
  // two scales to float16, which comes to the same as an error in this one.
  return {std::min(half.low, divisor.low) * (1 - kHalfRoundoff),
          std::max(half.high, divisor.high) * (1 + kHalfRoundoff)};
}

/// Ties go either way: ggml's own quantizers differ on them.
Interval codes_of(const Estimate& x, Interval divisor) {
  const auto highest = [&](double value) {
    if (value == 0) return 0.0;
    const double quotient = value / (value > 0 ? divisor.low : divisor.high);
    return std::clamp(std::floor(quotient + 0.5), -kLargestCode, kLargestCode);
  };
  return {-highest(x.bound() - x.value), highest(x.value + x.bound())};
}

void quantize_block(std::span<Estimate> block, BlockActivations format) {
  const Interval divisor = divisor_of(block);
  const Interval scale = stored_scale(divisor, format);
  // A scale's error is one error for the whole block. By Cauchy and Schwarz, this many times its
  // square covers it in a sum that treats the values as independent.
  const auto shared = static_cast<double>(block.size());
  const double storing =
      std::max(std::abs(scale.high - divisor.high), std::abs(scale.low - divisor.low)) +
      (format == BlockActivations::kQ80 ? Rounding(DType::kF16).error_at(divisor.high) : 0);

  for (Estimate& x : block) {
    if (x.is_exactly_zero()) continue;
    const Interval codes = codes_of(x, divisor);
    const double largest = std::max(-codes.low, codes.high);
    const double flip = codes.radius() * scale.high;
    const double drift = largest * scale.radius();
    const Estimate by_code{codes.middle() * scale.middle(), flip + drift,
                           flip * flip + shared * drift * drift};
    // Where the input is too uncertain to tell the code, it is still within half a step.
    const double half_step = divisor.high / 2;
    const double stored = largest * (storing + kScaleError * divisor.high);
    const Estimate by_step{x.value, x.worst + half_step + stored,
                           x.variance + half_step * half_step + shared * stored * stored};
    x = x.worst == 0 || by_code.variance <= by_step.variance ? by_code : by_step;
  }
}

/// Q8_1's sum is of the codes on a CPU and of the inputs on a GPU, in float16 either way.
double sum_error(std::span<const Estimate> inputs, std::span<const Estimate> quantized) {
  Estimate input_sum;
  Estimate quantized_sum;
  for (const Estimate& x : inputs) input_sum = input_sum + x;
  for (const Estimate& x : quantized) quantized_sum = quantized_sum + x;
  const double apart =
      std::abs(input_sum.value - quantized_sum.value) + input_sum.bound() + quantized_sum.bound();
  const double magnitude = std::abs(quantized_sum.value) + apart;
  // The offset may be rounded to float16 as well, and the step's rounding scales an equal amount.
  return apart + Rounding(DType::kF16).error_at(magnitude) + 2 * kHalfRoundoff * magnitude;
}

/// `length` values share a scale.
QuantizedActivations quantize(const Estimates& x, BlockActivations format, Index length,
                              Index offset_group) {
  QuantizedActivations result{x, {x.rows(), x.cols() / offset_group}};
  if (format == BlockActivations::kFloat) return result;
  for (Index row = 0; row < x.rows(); ++row) {
    const std::span<Estimate> values = result.values.row(row);
    for (Index col = 0; col < x.cols(); col += length)
      quantize_block(values.subspan(col, std::min(length, x.cols() - col)), format);
    if (format != BlockActivations::kQ81) continue;
    for (Index col = 0; col < x.cols(); col += offset_group) {
      result.sum_errors(row, col / offset_group) =
          sum_error(x.row(row).subspan(col, offset_group), values.subspan(col, offset_group));
    }
  }
  return result;
}

Estimate spanning(const std::vector<QuantizedActivations>& outcomes, std::size_t position) {
  const double first = outcomes.front().values.cells()[position].value;
  Interval values{first, first};
  Estimate widest;
  for (const QuantizedActivations& outcome : outcomes) {
    const Estimate& x = outcome.values.cells()[position];
    values = {std::min(values.low, x.value), std::max(values.high, x.value)};
    widest = either(widest, x);
  }
  return {values.middle(), values.radius() + widest.worst,
          values.radius() * values.radius() + widest.variance};
}

}  // namespace

QuantizedActivations quantize_activations(const Estimates& x,
                                          const std::vector<BlockActivations>& formats,
                                          Index offset_group) {
  std::vector<QuantizedActivations> outcomes;
  for (const BlockActivations format : formats) {
    const Index length = format == BlockActivations::kQ8K ? kSuperBlock : kBlockGroup;
    outcomes.push_back(quantize(x, format, length, offset_group));
    // To make room for more sums, ggml's GPU kernels for prefill keep half as many scales.
    if (format == BlockActivations::kQ81 && offset_group < kBlockGroup)
      outcomes.push_back(quantize(x, format, 2 * length, offset_group));
  }

  QuantizedActivations result = outcomes.front();
  for (std::size_t i = 0; Estimate& cell : result.values.cells()) cell = spanning(outcomes, i++);
  for (const QuantizedActivations& outcome : outcomes) {
    for (std::size_t i = 0; double& error : result.sum_errors.cells())
      error = std::max(error, outcome.sum_errors.cells()[i++]);
  }
  return result;
}

}  // namespace qc
