#include "references/quant/quantizer.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "references/bounds/estimate.hpp"

namespace qc {
namespace {

/// Engines raise amax to this, so that a group of zeros divides by something.
constexpr double kLeastAmax = 1e-10;
/// A quotient may be a product with a reciprocal, and a hardware reciprocal is good to one ulp.
constexpr double kQuotientError = 6 * kUnitRoundoff;
/// ceil(log2(x)) in float32 cannot tell an x this close to a power of two from that power.
constexpr double kLogarithmError = 64 * kUnitRoundoff;

Estimate as_estimate(Interval outcomes) {
  // An implementation lands on an end, not anywhere between, so the variance is not a third.
  const double radius = outcomes.radius();
  return {outcomes.low + radius, radius, radius * radius};
}

double power_of_two_above(double value) {
  const double below = power_of_two(exponent_of(value));
  return below == value ? value : 2 * below;
}

bool gives_powers_of_two(ScaleRule rule) {
  return rule != ScaleRule::kAmax && rule != ScaleRule::kStatic;
}

/// The lowest scale that `amax` can give if `side` is -1, and the highest if it is 1.
double scale_limit(const Quantizer& quantizer, double amax, double side) {
  amax = std::max(amax, kLeastAmax);
  switch (quantizer.rule) {
    case ScaleRule::kAmax: return amax / quantizer.max * (1 + side * kQuotientError);
    case ScaleRule::kPowerOfTwo:
      return power_of_two_above(amax / quantizer.max * (1 + side * kLogarithmError));
    case ScaleRule::kMxEven:
      amax += power_of_two(exponent_of(amax) - quantizer.element.mantissa_bits - 1);
      [[fallthrough]];
    case ScaleRule::kMxFloor: return power_of_two(exponent_of(amax) - exponent_of(quantizer.max));
    case ScaleRule::kStatic: break;
  }
  return quantizer.static_scale;
}

Interval scale_range(const Quantizer& quantizer, Interval amax) {
  return {scale_limit(quantizer, amax.low, -1), scale_limit(quantizer, amax.high, 1)};
}

Index group_of(const Quantizer& quantizer, Index col) {
  return quantizer.group_size > 0 ? col / quantizer.group_size : 0;
}

Grid<Interval> amax_ranges(const Quantizer& quantizer, const Estimates& values) {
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
  if (!gives_powers_of_two(quantizer.rule))
    error += kQuotientError * (std::abs(value.value) + error);
  return {value.value - error, value.value + error};
}

double code_of(const Quantizer& quantizer, double quotient) {
  return quantizer.element.round(std::clamp(quotient, -quantizer.max, quantizer.max));
}

Interval under_powers_of_two(const Quantizer& quantizer, Interval value, Interval scales) {
  Interval result{std::numeric_limits<double>::max(), std::numeric_limits<double>::lowest()};
  for (int exponent = exponent_of(scales.low); exponent <= exponent_of(scales.high); ++exponent) {
    const double scale = power_of_two(exponent);
    result.low = std::min(result.low, scale * code_of(quantizer, value.low / scale));
    result.high = std::max(result.high, scale * code_of(quantizer, value.high / scale));
  }
  return result;
}

Interval under_any_scale(const Quantizer& quantizer, Interval value, Interval scales) {
  const double low = code_of(quantizer, value.low / (value.low < 0 ? scales.low : scales.high));
  const double high = code_of(quantizer, value.high / (value.high < 0 ? scales.high : scales.low));
  const Interval result{low * (low < 0 ? scales.high : scales.low),
                        high * (high < 0 ? scales.low : scales.high)};
  if (quantizer.rule == ScaleRule::kStatic) return result;

  // A scale that follows amax clips nothing, so the value also moves by at most half a step.
  const double half_step = power_of_two(-quantizer.element.mantissa_bits - 1) *
                           std::max({-value.low, value.high,
                                     scales.high * power_of_two(quantizer.element.min_exponent())});
  return {std::max(result.low, value.low - half_step),
          std::min(result.high, value.high + half_step)};
}

}  // namespace

const Minifloat& minifloat_of(const Quantization& quantization) {
  if (quantization.element == Element::kE4m3) return kE4m3fn;
  if (quantization.element == Element::kE4m3Fnuz) return kE4m3fnuz;
  if (quantization.element == Element::kE2m1) return kE2m1fn;
  if (quantization.element == Element::kInteger && quantization.bits == 8) return kSymmetricInt8;
  throw InputError("no reference quantizes to that type");
}

bool has_known_activations(const Scheme& scheme) {
  const Quantization& weights = scheme.weights;
  if (weights.element == Element::kInteger)
    return weights.bits == 8 && scheme.activations == usual_activations(weights);
  if (scheme.activations == static_activations(weights)) return weights.scale == ScaleType::kFloat;
  return scheme.activations == usual_activations(weights) && weights.scale != ScaleType::kE4m3;
}

Quantizer Quantizer::of(const ActivationQuantization& activations, double stored_scale) {
  Quantizer quantizer{minifloat_of(activations),
                      activations.scale == ScaleType::kE8m0 ? ScaleRule::kMxEven : ScaleRule::kAmax,
                      activations.by_tensor() ? kWholeTensor : activations.group_size};
  if (!activations.is_static) return quantizer;
  quantizer.rule = ScaleRule::kStatic;
  // Checkpoints store scales for e4m3fn, and an fnuz code is worth half the fn code of its bits.
  quantizer.static_scale = (activations.element == Element::kE4m3Fnuz ? 2 : 1) * stored_scale;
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
  const auto outcomes = gives_powers_of_two(rule) ? under_powers_of_two : under_any_scale;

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
