#include "references/quant/quantizer_reference.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "references/quant/outcomes.hpp"

namespace qc {
namespace {

/// Libraries differ in what they make of a group below this: its reciprocal may overflow.
constexpr double kNegligible = 1e-10;
/// The most that a library raises amax to: vLLM under a float scale, DeepGEMM under a power of two.
constexpr double kFloatScaleFloor = 0x1p-9;
constexpr double kPowerOfTwoFloor = 1e-4;
/// A range below this share of amax is a constant, which a zero point cannot follow.
constexpr double kConstantRange = 0x1p-12;
/// Moves a tie away from zero, and no other float32 quotient across one.
constexpr double kPastATie = 1 + 0x1p-50;
constexpr double kNvFp4Top = 448 * 6;

Estimate any_finite() {
  return as_estimate({-kFloat32.max(), kFloat32.max()});
}

Interval greater_of(Interval one, Interval other) {
  return {std::max(one.low, other.low), std::max(one.high, other.high)};
}

Interval lesser_of(Interval one, Interval other) {
  return {std::min(one.low, other.low), std::min(one.high, other.high)};
}

Interval times(Interval range, double factor) {
  const auto [low, high] = std::minmax({range.low * factor, range.high * factor});
  return {low, high};
}

double subnormal_error(const Rounding& rounding) {
  return rounding.error_at(power_of_two(rounding.min_exponent));
}

bool is_power_of_two(double value) {
  return std::abs(value) == power_of_two(exponent_of(value));
}

}  // namespace

Interval QuantizerReference::Extent::amax() const {
  return greater_of(greater_of(greatest, times(least, -1)), {});
}

QuantizerReference::QuantizerReference(QuantizerRules rules, const Estimates& values)
    : rules_(std::move(rules)),
      values_(values),
      block_rows_(rules_.format.by_tensor() ? values.rows() : rules_.format.block_rows),
      group_size_(rules_.format.group_size == 0 ? values.cols() : rules_.format.group_size),
      extents_(rules_.format.blocks_in(values.rows()), rules_.format.groups_in(values.cols()),
               rules_.range_holds_zero ? Extent()
                                       : Extent{{HUGE_VAL, HUGE_VAL}, {-HUGE_VAL, -HUGE_VAL}}) {
  for (Index row = 0; row < values.rows(); ++row) {
    for (Index col = 0; const Estimate& value : values.row(row)) {
      const double bound = value.bound();
      const Interval ends{value.value - bound, value.value + bound};
      Extent& extent = extents_(row / block_rows_, col++ / group_size_);
      extent = {lesser_of(extent.least, ends), greater_of(extent.greatest, ends)};
    }
  }
}

Interval QuantizerReference::code_range() const {
  const double count = power_of_two(static_cast<int>(rules_.format.bits));
  const double lowest = rules_.unsigned_codes ? 0 : -count / 2;
  return {lowest, lowest + count - 1};
}

double QuantizerReference::top() const {
  if (!integers()) return rules_.levels.empty() ? rules_.floats.max : rules_.levels.back();
  const double half_range = code_range().radius();
  if (!rules_.format.symmetric || rules_.symmetric_rule == SymmetricRule::kHalfRange)
    return half_range;
  return half_range + (rules_.symmetric_rule == SymmetricRule::kSigned ? 0.5 : -0.5);
}

Interval QuantizerReference::span_of(const Extent& extent) const {
  if (!rules_.format.symmetric) {
    return {(extent.greatest.low - extent.least.high) / 2,
            (extent.greatest.high - extent.least.low) / 2};
  }
  if (integers() && rules_.symmetric_rule == SymmetricRule::kEitherEnd)
    return greater_of(extent.greatest, times(extent.least, -top() / (top() + 1)));
  return extent.amax();
}

Interval QuantizerReference::rounded_span(Interval span, double top) const {
  if (rules_.arithmetic == DType::kF32) return span;
  // A difference or a reciprocal is rounded, and then the scale, which may be subnormal.
  const Rounding rounding(rules_.arithmetic);
  const double growth = (1 + rounding.error_at(1)) * (1 + rounding.error_at(1));
  const double underflow = top * subnormal_error(rounding);
  return {span.low * (2 - growth) - underflow, span.high * growth + underflow};
}

double QuantizerReference::highest_floor() const {
  // torchao keeps E4M3 scales normal.
  if (rules_.format.scale == ScaleType::kE4m3) return top() * power_of_two(kE4m3fn.min_exponent());
  return rules_.format.scale == ScaleType::kE8m0 ? kPowerOfTwoFloor : kFloatScaleFloor;
}

std::optional<double> QuantizerReference::tolerance_without_rule(const Extent& extent) const {
  if (rules_.format.is_static && rules_.format.by_tensor()) return std::nullopt;
  const Interval amax = extent.amax();
  if (amax.low < kNegligible) return 2 * std::max(amax.high, kNegligible);
  if (!rules_.format.symmetric && span_of(extent).low < kConstantRange * amax.high)
    return amax.high / (top() - 0.5);
  return std::nullopt;
}

Estimates QuantizerReference::global_scale() const {
  Interval amax;
  for (const Extent& extent : extents_.cells()) amax = greater_of(amax, extent.amax());
  const Interval scale = times(rounded_span(amax, kNvFp4Top), 1 / kNvFp4Top);
  return {1, 1, as_estimate({scale.low * (1 - kQuotientError), scale.high * (1 + kQuotientError)})};
}

Estimates QuantizerReference::scales(const Grid<double>& chosen, double global) const {
  // Each span stands for its group, as the one value of a group of its own.
  Quantizer quantizer = rules_.floats;
  quantizer.group_size = 1;
  quantizer.max = top();
  const bool takes_exponent =
      quantizer.rule == ScaleRule::kMxEven || quantizer.rule == ScaleRule::kMxFloor;
  Estimates spans(extents_.rows(), extents_.cols());
  std::ranges::transform(extents_.cells(), spans.cells().begin(), [&](const Extent& extent) {
    Interval span = times(span_of(extent), 1 / global);
    span.high = std::max(span.high, highest_floor());
    if (!takes_exponent) span = times(rounded_span(times(span, global), top()), 1 / global);
    return as_estimate({span.low, span.high});
  });

  Estimates result = quantizer.scales(spans);
  for (Index i = 0; Estimate& scale : result.cells()) {
    const Extent& extent = extents_.cells()[i];
    const bool underflows = spans.cells()[i].value <= spans.cells()[i].worst ||
                            (quantizer.rule == ScaleRule::kTwoLevel && scale.value <= scale.worst);
    if (underflows || tolerance_without_rule(extent)) {
      scale = any_finite();
    } else if (integers() && rules_.format.symmetric &&
               rules_.symmetric_rule == SymmetricRule::kSigned) {
      const double lead = extent.greatest.middle() + extent.least.middle();
      if (lead == 0 ? chosen.cells()[i] < 0 : lead > 0) scale.value = -scale.value;
    }
    ++i;
  }
  return result;
}

double QuantizerReference::division_error(double scale) const {
  const double divisions = rules_.format.scale == ScaleType::kE4m3 ? 2 : 1;
  if (rules_.arithmetic == DType::kF32) return divisions * kQuotientError;
  // The divisor may be the scale before it was rounded, or its rounded reciprocal.
  const Rounding rounding(rules_.arithmetic);
  const double unit = rounding.error_at(1);
  return divisions * kQuotientError + unit * (2 + unit) +
         subnormal_error(rounding) / std::abs(scale);
}

bool QuantizerReference::divides_exactly(double scale, double global) const {
  if (rules_.ties == Ties::kAny || !rules_.format.symmetric || !rules_.levels.empty()) return false;
  if (!is_power_of_two(scale) || !is_power_of_two(global)) return false;
  if (rules_.format.scale == ScaleType::kE8m0) return true;
  if (rules_.arithmetic != DType::kF32) return false;
  // Kernels multiply by max / amax, which a fast reciprocal may miss. Integers have a rule for ties
  // only if one is declared.
  return rules_.format.is_static || integers();
}

Estimates QuantizerReference::zero_points(const Grid<double>& scales) const {
  const Interval codes = code_range();
  Estimates result(extents_.rows(), extents_.cols(), any_finite());
  for (Index i = 0; i < std::ssize(result.cells()); ++i) {
    const Extent& extent = extents_.cells()[i];
    const double scale = scales.cells()[i];
    if (scale == 0 || tolerance_without_rule(extent)) continue;
    const Interval steps = times(extent.least, -1 / scale);
    const double error = division_error(scale) * std::max(-steps.low, steps.high) +
                         Rounding(rules_.arithmetic).error_at(2 * codes.radius());
    Interval zero{codes.low + std::nearbyint(steps.low - error),
                  codes.low + std::nearbyint(steps.high + error)};
    if (rules_.range_holds_zero) zero = lesser_of(zero, {codes.high, codes.high});
    result.cells()[i] = as_estimate({zero.low, zero.high});
  }
  return result;
}

double QuantizerReference::code_of(double quotient, double zero_point) const {
  if (rules_.ties == Ties::kAway) quotient *= kPastATie;
  if (integers()) {
    const Interval codes = code_range();
    const double unused = rules_.narrow_range && rules_.format.symmetric ? 1 : 0;
    return std::clamp(std::nearbyint(quotient) + zero_point, codes.low + unused, codes.high);
  }
  const std::vector<float>& levels = rules_.levels;
  if (levels.empty()) return minifloat_of(rules_.format).round(std::clamp(quotient, -top(), top()));
  std::size_t code = 0;
  while (code + 1 < levels.size() && 2 * quotient > double{levels[code]} + levels[code + 1]) ++code;
  return static_cast<double>(code);
}

Estimates QuantizerReference::codes(const Grid<double>& scales, const Grid<double>& zero_points,
                                    double global) const {
  const double middle = std::ceil(code_range().middle());
  // A zero point may be added before the rounding.
  const DType sum_type = rules_.format.symmetric ? DType::kF32 : rules_.arithmetic;
  const double sum_error = integers() ? Rounding(sum_type).error_at(2 * code_range().radius()) : 0;

  Estimates result(values_.rows(), values_.cols());
  for (Index row = 0; row < values_.rows(); ++row) {
    const Index block = row / block_rows_;
    for (Index group = 0; group < extents_.cols(); ++group) {
      const double scale = scales(block, group) * global;
      const double zero = rules_.format.symmetric ? middle : zero_points(block, group);
      const std::optional<double> tolerance = tolerance_without_rule(extents_(block, group));
      const bool exact = divides_exactly(scales(block, group), global);
      const double relative = exact ? 0 : division_error(scale);

      const auto expected = [&](const Estimate& value) {
        const double error = value.bound() + tolerance.value_or(0);
        if (scale == 0) {
          // Codes mean nothing under it, which is right unless there was a constant to give back.
          return tolerance && std::abs(value.value) > error ? Estimate{HUGE_VAL} : any_finite();
        }
        const double quotient = value.value / scale;
        const double spread = error / std::abs(scale) * (1 + relative) +
                              std::abs(quotient) * relative + (exact ? 0 : sum_error);
        if (tolerance && integers()) return Estimate{zero + quotient, spread, spread * spread};
        return as_estimate({code_of(quotient - spread, zero), code_of(quotient + spread, zero)});
      };
      const Index end = std::min(values_.cols(), (group + 1) * group_size_);
      for (Index col = group * group_size_; col < end; ++col)
        result(row, col) = expected(values_(row, col));
    }
  }
  return result;
}

}  // namespace qc
