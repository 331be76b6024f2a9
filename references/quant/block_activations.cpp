#include "references/quant/block_activations.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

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

bool has_float16_scale(BlockActivations format) {
  return format == BlockActivations::kQ80 || format == BlockActivations::kQ81Codes;
}

/// The scale that codes are multiplied by.
Interval stored_scale(Interval divisor, BlockActivations format) {
  if (format == BlockActivations::kQ8K) return divisor;
  const Interval half{kFloat16.round(divisor.low), kFloat16.round(divisor.high)};
  if (has_float16_scale(format)) return half;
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

void quantize_block(std::span<Estimate> block, Interval divisor, BlockActivations format) {
  const Interval scale = stored_scale(divisor, format);
  // A scale's error is one error for the whole block. By Cauchy and Schwarz, this many times its
  // square covers it in a sum that treats the values as independent.
  const auto shared = static_cast<double>(block.size());
  const double storing =
      std::max(std::abs(scale.high - divisor.high), std::abs(scale.low - divisor.low)) +
      (has_float16_scale(format) ? Rounding(DType::kF16).error_at(divisor.high) : 0);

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

Estimate sum_of(std::span<const Estimate> values) {
  return std::accumulate(values.begin(), values.end(), Estimate{});
}

/// An error of which only the greatest size is known.
Estimate up_to(double size) {
  return {0, size, size * size};
}

/// The greatest size of the sum of the inputs, and of the sum of their codes times the divisor.
double greatest_sum(std::span<const Estimate> inputs, Interval divisor) {
  const Estimate sum = sum_of(inputs);
  return std::abs(sum.value) + sum.bound() + static_cast<double>(inputs.size()) * divisor.high / 2;
}

/// The sum of the codes is multiplied by the scale before that is rounded to float16, and is then
/// rounded itself.
Estimate code_sum_error(std::span<const Estimate> inputs, Interval divisor) {
  Estimate error;
  if (divisor.high == 0) return error;
  const Rounding half(DType::kF16);
  const double magnitude = greatest_sum(inputs, divisor);
  const double storing = half.error_at(divisor.high);
  error.add_error(storing < divisor.low ? magnitude * storing / divisor.low : magnitude);
  error.add_error(half.error_at(magnitude) + kScaleError * magnitude);
  return error;
}

/// Q8_1's sum is of the codes on a CPU and of the inputs on a GPU, in float16 either way. The
/// offset may be rounded to float16 as well, and the step's rounding scales an equal amount.
Estimate either_sum_error(std::span<const Estimate> inputs, std::span<const Estimate> quantized,
                          Interval divisor) {
  const Estimate input_sum = sum_of(inputs);
  const Estimate quantized_sum = sum_of(quantized);
  const double apart =
      std::abs(input_sum.value - quantized_sum.value) + input_sum.bound() + quantized_sum.bound();
  const double magnitude = std::abs(quantized_sum.value) + apart;
  const Estimate by_value =
      up_to(apart + Rounding(DType::kF16).error_at(magnitude) + 2 * kHalfRoundoff * magnitude);
  if (input_sum.worst == 0) return by_value;

  // However uncertain an input is, it lies within half a step of its own code.
  Estimate by_step =
      code_sum_error(inputs, divisor) + up_to(3 * kHalfRoundoff * greatest_sum(inputs, divisor));
  for (std::size_t i = 0; i < inputs.size(); ++i) by_step = by_step + up_to(divisor.high / 2);
  return by_value.variance <= by_step.variance ? by_value : by_step;
}

/// `length` values share a scale.
QuantizedActivations quantize(const Estimates& x, BlockActivations format, Index length,
                              Index offset_group) {
  QuantizedActivations result{x, {x.rows(), x.cols() / offset_group}};
  if (format == BlockActivations::kFloat) return result;
  for (Index row = 0; row < x.rows(); ++row) {
    for (Index first = 0; first < x.cols(); first += length) {
      const Index count = std::min(length, x.cols() - first);
      const Interval divisor = divisor_of(x.row(row).subspan(first, count));
      quantize_block(result.values.row(row).subspan(first, count), divisor, format);
      for (Index col = first; col < first + count; col += offset_group) {
        const auto inputs = x.row(row).subspan(col, offset_group);
        Estimate& error = result.sum_errors(row, col / offset_group);
        if (format == BlockActivations::kQ81Codes) error = code_sum_error(inputs, divisor);
        if (format == BlockActivations::kQ81) {
          error =
              either_sum_error(inputs, result.values.row(row).subspan(col, offset_group), divisor);
        }
      }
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
    for (std::size_t i = 0; Estimate& error : result.sum_errors.cells())
      error = either(error, outcome.sum_errors.cells()[i++]);
  }
  return result;
}

}  // namespace qc
