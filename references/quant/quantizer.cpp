#include "references/quant/quantizer.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "references/quant/outcomes.hpp"

namespace qc {
namespace {

/// Engines raise amax to this, so that a group of zeros divides by something.
constexpr double kLeastAmax = 1e-10;
/// vLLM's FP8 kernel for tokens raises it further, so that no scale is subnormal in a later
/// product.
constexpr double kLeastTokenAmax = 1.0 / 512;
constexpr Interval kInt8Codes{-128, 127};
/// ceil(log2(x)) in float32 cannot tell an x this close to a power of two from that power.
constexpr double kLogarithmError = 64 * kUnitRoundoff;

double power_of_two_above(double value) {
  const double below = power_of_two(exponent_of(value));
  return below == value ? value : 2 * below;
}

bool gives_powers_of_two(ScaleRule rule) {
  return rule == ScaleRule::kPowerOfTwo || rule == ScaleRule::kMxFloor ||
         rule == ScaleRule::kMxEven;
}

bool has_few_scales(ScaleRule rule) {
  return gives_powers_of_two(rule) || rule == ScaleRule::kTwoLevel;
}

/// The most by which a step of the quantizer rounds `magnitude`, beyond what float32 does.
double step_error(const Quantizer& quantizer, double magnitude) {
  if (!quantizer.arithmetic || has_few_scales(quantizer.rule)) return 0;
  return quantizer.arithmetic->error_at(magnitude);
}

/// The lowest scale that `amax` can give if `side` is -1, and the highest if it is 1.
double scale_limit(const Quantizer& quantizer, double amax, double side) {
  amax = std::max({amax, kLeastAmax, side * quantizer.highest_floor});
  const double stored = quantizer.stored.scale;
  switch (quantizer.rule) {
    case ScaleRule::kAmax:
    case ScaleRule::kRange: return amax / quantizer.max * (1 + side * kQuotientError);
    case ScaleRule::kTwoLevel:
      return stored *
             kE4m3fn.round(amax / quantizer.max / stored * (1 + side * 2 * kQuotientError));
    case ScaleRule::kPowerOfTwo:
      return power_of_two_above(amax / quantizer.max * (1 + side * kLogarithmError));
    case ScaleRule::kMxEven:
      amax += power_of_two(exponent_of(amax) - quantizer.element.mantissa_bits - 1);
      [[fallthrough]];
    case ScaleRule::kMxFloor: return power_of_two(exponent_of(amax) - exponent_of(quantizer.max));
    case ScaleRule::kStatic: break;
  }
  return stored;
}

Interval scale_range(const Quantizer& quantizer, Interval amax) {
  // A range is a rounded difference.
  if (quantizer.rule == ScaleRule::kRange)
    amax = {amax.low - step_error(quantizer, amax.low),
            amax.high + step_error(quantizer, amax.high)};
  const double low = scale_limit(quantizer, amax.low, -1);
  const double high = scale_limit(quantizer, amax.high, 1);
  // A scale that is rounded at all, and not to zero, keeps half of its value.
  return {std::max(low - step_error(quantizer, low), low / 2), high + step_error(quantizer, high)};
}

Index group_of(const Quantizer& quantizer, Index col) {
  return quantizer.group_size > 0 ? col / quantizer.group_size : 0;
}

/// Half of each row's range, which for kRange takes the place of amax. Libraries widen the range to
/// hold zero, and kernels do not.
Grid<Interval> half_ranges(const Estimates& values) {
  Grid<Interval> ranges(values.rows(), 1);
  for (Index row = 0; row < values.rows(); ++row) {
    const double first = values(row, 0).value;
    const double first_bound = values(row, 0).bound();
    Interval widest;
    Interval narrowest{first + first_bound, first - first_bound};
    for (const Estimate& value : values.row(row)) {
      const Interval ends{value.value - value.bound(), value.value + value.bound()};
      widest = {std::min(widest.low, ends.low), std::max(widest.high, ends.high)};
      narrowest = {std::min(narrowest.low, ends.high), std::max(narrowest.high, ends.low)};
    }
    ranges(row, 0) = {std::max(narrowest.radius(), 0.0), widest.radius()};
  }
  return ranges;
}

Grid<Interval> amax_ranges(const Quantizer& quantizer, const Estimates& values) {
  if (quantizer.rule == ScaleRule::kRange) return half_ranges(values);
  Grid<Interval> ranges(values.rows(), group_of(quantizer, values.cols() - 1) + 1);
  Interval overall;
  for (Index row = 0; row < values.rows(); ++row) {
    for (Index col = 0; const Estimate& value : values.row(row)) {
      const double bound = value.bound();
      for (Interval* range : {&ranges(row, group_of(quantizer, col++)), &overall}) {
        range->low = std::max(range->low, std::abs(value.value) - bound);
        range->high = std::max(range->high, std::abs(value.value) + bound);
      }
    }
  }
  if (quantizer.group_size == Quantizer::kWholeTensor) std::ranges::fill(ranges.cells(), overall);
  return ranges;
}

/// What reaches the rounding, times the scale. Only a power of two divides exactly.
Interval dividend_range(const Quantizer& quantizer, const Estimate& value) {
  double error = value.bound();
  const double divisions = quantizer.rule == ScaleRule::kTwoLevel ? 2 : 1;
  if (!gives_powers_of_two(quantizer.rule))
    error += divisions * kQuotientError * (std::abs(value.value) + error);
  // A reciprocal and a product, each rounded within its own binade.
  error += 4 * step_error(quantizer, std::abs(value.value) + error);
  return {value.value - error, value.value + error};
}

/// Less its zero point.
double code_of(const Quantizer& quantizer, double quotient) {
  if (quantizer.element != kSymmetricInt8)
    return quantizer.element.round(std::clamp(quotient, -quantizer.max, quantizer.max));
  // A zero point that follows the range leaves room for every value.
  if (quantizer.rule == ScaleRule::kRange) return std::nearbyint(quotient);
  const double zero = quantizer.stored.zero_point;
  return std::clamp(std::nearbyint(quotient), kInt8Codes.low - zero, kInt8Codes.high - zero);
}

/// The scale after `scale`, for a rule that gives only some numbers.
double next_scale(const Quantizer& quantizer, double scale) {
  if (quantizer.rule != ScaleRule::kTwoLevel) return 2 * scale;
  const double stored = quantizer.stored.scale;
  return stored * kE4m3fn.decode(kE4m3fn.encode(scale / stored) + 1);
}

Interval under_each_scale(const Quantizer& quantizer, Interval value, Interval scales) {
  Interval result{std::numeric_limits<double>::max(), std::numeric_limits<double>::lowest()};
  double scale = scales.low;
  while (scale <= scales.high) {
    const auto outcome = [&](double of) {
      return scale == 0 ? 0 : scale * code_of(quantizer, of / scale);
    };
    result = {std::min(result.low, outcome(value.low)), std::max(result.high, outcome(value.high))};
    scale = next_scale(quantizer, scale);
  }
  return result;
}

Interval under_any_scale(const Quantizer& quantizer, Interval value, Interval scales) {
  const double low = code_of(quantizer, value.low / (value.low < 0 ? scales.low : scales.high));
  const double high = code_of(quantizer, value.high / (value.high < 0 ? scales.high : scales.low));
  const Interval result{low * (low < 0 ? scales.high : scales.low),
                        high * (high < 0 ? scales.low : scales.high)};
  if (quantizer.rule == ScaleRule::kStatic) return result;
  if (quantizer.arithmetic) {
    // A rounded scale and zero point may not leave room for the ends of a range.
    const double clipped = quantizer.rule == ScaleRule::kRange ? 2 * scales.high : 0;
    return {result.low - clipped, result.high + clipped};
  }

  // A scale that follows amax clips nothing, so the value also moves by at most half a step.
  const double half_step =
      quantizer.element == kSymmetricInt8
          ? scales.high / 2
          : power_of_two(-quantizer.element.mantissa_bits - 1) *
                std::max({-value.low, value.high,
                          scales.high * power_of_two(quantizer.element.min_exponent())});
  return {std::max(result.low, value.low - half_step),
          std::min(result.high, value.high + half_step)};
}

}  // namespace

const Minifloat& minifloat_of(const Quantization& quantization) {
  if (quantization.element == Element::kE4m3) return kE4m3fn;
  if (quantization.element == Element::kE4m3Fnuz) return kE4m3fnuz;
  if (quantization.element == Element::kE3m2) return kE3m2fn;
  if (quantization.element == Element::kE2m3) return kE2m3fn;
  if (quantization.element == Element::kE2m1) return kE2m1fn;
  if (quantization.element == Element::kInteger && quantization.bits == 8) return kSymmetricInt8;
  throw InputError("no reference quantizes to that type");
}

Quantizer Quantizer::of(const ActivationQuantization& activations, const InputScale& stored) {
  Quantizer quantizer{minifloat_of(activations), ScaleRule::kAmax,
                      activations.by_tensor() ? kWholeTensor : activations.group_size};
  if (activations.is_static) {
    const bool two_level = activations.scale == ScaleType::kE4m3;
    quantizer.rule = two_level ? ScaleRule::kTwoLevel : ScaleRule::kStatic;
    quantizer.stored = stored;
    // Checkpoints store scales for e4m3fn, and an fnuz code is worth half the fn code of its bits.
    if (activations.element == Element::kE4m3Fnuz) quantizer.stored.scale *= 2;
  } else if (activations.scale == ScaleType::kE8m0) {
    const bool is_mx = activations.group_size == kMxFp4.group_size;
    quantizer.rule = is_mx ? ScaleRule::kMxEven : ScaleRule::kPowerOfTwo;
  } else if (!activations.symmetric) {
    quantizer.rule = ScaleRule::kRange;
    quantizer.max = kInt8Codes.radius();
  } else if (quantizer.group_size == kWholeRow && activations.element != Element::kInteger) {
    quantizer.highest_floor = kLeastTokenAmax;
  }
  return quantizer;
}

Estimates Quantizer::scales(const Estimates& values) const {
  const Grid<Interval> amaxes = amax_ranges(*this, values);
  Estimates result(amaxes.rows(), amaxes.cols());
  std::ranges::transform(amaxes.cells(), result.cells().begin(), [&](Interval amax) {
    const double any = kFloat32.max();
    return as_estimate(amax.high == 0 ? Interval{-any, any} : scale_range(*this, amax));
  });
  return result;
}

Estimates Quantizer::codes(const Estimates& values, const Grid<double>& chosen_scales) const {
  Estimates result(values.rows(), values.cols());
  for (Index row = 0; row < values.rows(); ++row) {
    for (Index col = 0; col < values.cols(); ++col) {
      if (values(row, col).is_exactly_zero()) continue;
      const double scale = chosen_scales(row, group_of(*this, col));
      const auto [low, high] = dividend_range(*this, values(row, col));
      result(row, col) = as_estimate({code_of(*this, low / scale), code_of(*this, high / scale)});
    }
  }
  return result;
}

Estimates Quantizer::round_trip(const Estimates& values) const {
  Grid<Interval> ranges = amax_ranges(*this, values);
  for (Interval& range : ranges.cells()) range = scale_range(*this, range);
  const auto outcomes = has_few_scales(rule) ? under_each_scale : under_any_scale;

  Estimates result(values.rows(), values.cols());
  for (Index row = 0; row < values.rows(); ++row) {
    for (Index col = 0; col < values.cols(); ++col) {
      if (values(row, col).is_exactly_zero()) continue;
      result(row, col) = as_estimate(outcomes(*this, dividend_range(*this, values(row, col)),
                                              ranges(row, group_of(*this, col))));
    }
  }
  return result;
}

}  // namespace qc
