#include "references/bounds/estimate.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "references/bounds/estimate_run.hpp"
#include "references/ops/fast/instruction_set.hpp"

namespace qc {
namespace {

double squared(double value) {
  return value * value;
}

/// `odds` is exp(-x).
Estimate silu_given(const Estimate& x, double odds, double exp_error) {
  // |silu'| never exceeds 1.1, and |silu''| never exceeds 1/2.
  constexpr double kSteepest = 1.1;
  const double sigmoid = 1 / (1 + odds);
  const double slope = std::abs(sigmoid * (1 + x.value * (1 - sigmoid)));
  Estimate result{x.value * sigmoid, std::min(kSteepest, slope + x.worst / 4) * x.worst,
                  squared(slope + x.bound() / 4) * x.variance};
  result.add_error(std::abs(result.value) *
                   (4 * kUnitRoundoff * (2 + std::abs(x.value)) + exp_error));
  // Below about -88, exp(-x) overflows float32 and the quotient is zero.
  result.add_error(x.value < -80 ? std::abs(result.value) : 0);
  return result;
}

/// The rules for runs are in this file so that the rules for one estimate are inlined into them.
template <class Rule>
void for_each_lane(const Rule& rule) {
  vectorized([&] {
    // A copy stays in registers. GCC does not vectorize a loop that loads under a condition.
    const Rule local = rule;
#pragma omp simd
    for (Index lane = 0; lane < kRunLength; ++lane) local(lane);
  });
}

}  // namespace

double Estimate::bound(double sigmas) const {
  return std::min(worst, sigmas * std::sqrt(variance));
}

Estimates exactly(const Grid<double>& values) {
  Estimates estimates(values.rows(), values.cols());
  std::ranges::transform(values.cells(), estimates.cells().begin(),
                         [](double value) { return Estimate{value}; });
  return estimates;
}

Grid<double> values_of(const Estimates& estimates) {
  Grid<double> values(estimates.rows(), estimates.cols());
  std::ranges::transform(estimates.cells(), values.cells().begin(), &Estimate::value);
  return values;
}

Rounding::Rounding(DType dtype, bool towards_zero)
    : precision(minifloat_of(dtype).mantissa_bits + (towards_zero ? 0 : 1)),
      min_exponent(minifloat_of(dtype).min_exponent()),
      truncates(towards_zero) {}

double Rounding::error_at(double magnitude) const {
  // As integers, the exponents are compared in one instruction.
  constexpr auto kExponent = std::bit_cast<std::int64_t>(HUGE_VAL);
  const auto binade = std::max(std::bit_cast<std::int64_t>(magnitude) & kExponent,
                               std::bit_cast<std::int64_t>(power_of_two(min_exponent)));
  const double error = std::bit_cast<double>(binade) * power_of_two(-precision);
  return magnitude == 0 ? 0 : error;
}

Estimate Rounding::operator()(Estimate unrounded) const {
  const double magnitude = std::abs(unrounded.value);
  // The bound only picks a power of two here, which is not worth an exact square root.
  const double bound = std::min(unrounded.worst, kSigmas * root_or_more(unrounded.variance));
  unrounded.variance += squared(error_at(magnitude + bound)) * (1.0 / 3);
  unrounded.worst += error_at(magnitude + unrounded.worst);
  return unrounded;
}

Estimate operator+(const Estimate& left, const Estimate& right) {
  return {left.value + right.value, left.worst + right.worst, left.variance + right.variance};
}

Estimate operator*(const Estimate& left, const Estimate& right) {
  Estimate product{left.value * right.value,
                   std::abs(left.value) * right.worst + std::abs(right.value) * left.worst +
                       left.worst * right.worst,
                   squared(left.value) * right.variance + squared(right.value) * left.variance +
                       left.variance * right.variance};
  product.add_error(4 * kUnitRoundoff * std::abs(product.value));
  return product;
}

Estimate silu(const Estimate& x, double exp_error) {
  return silu_given(x, std::exp(-x.value), exp_error);
}

Estimate either(const Estimate& first, const Estimate& second) {
  return {first.value, std::max(first.worst, second.worst),
          std::max(first.variance, second.variance)};
}

void UnorderedSum::add(const Estimate& term, const Rounding& rounding) {
  if (term.is_exactly_zero()) return;
  sum_ = sum_ + rounding(term);
  (term.value > 0 ? positive_ : negative_) += std::abs(term.value);
  ++terms_;
}

Estimate UnorderedSum::total(const Rounding& rounding) const {
  // In any order, no running total is larger than all the terms of one sign.
  Estimate peak{std::max(positive_, negative_), sum_.worst, sum_.variance};
  for (int addition = 1; addition < terms_; ++addition) peak = rounding(peak);
  return {sum_.value, peak.worst, peak.variance};
}

EstimateRun rounded(const EstimateRun& run, const Rounding& rounding) {
  EstimateRun result;
  for_each_lane([&, rounding](Index lane) { result.set(lane, rounding(run.at(lane))); });
  return result;
}

EstimateRun operator*(const EstimateRun& run, const Estimate& factor) {
  EstimateRun result;
  for_each_lane([&, factor](Index lane) { result.set(lane, run.at(lane) * factor); });
  return result;
}

EstimateRun operator*(const EstimateRun& left, const EstimateRun& right) {
  EstimateRun result;
  for_each_lane([&](Index lane) { result.set(lane, left.at(lane) * right.at(lane)); });
  return result;
}

EstimateRun silu(const EstimateRun& x, double exp_error) {
  EstimateRun::Lanes odds;
  std::ranges::transform(x.value, odds.begin(), [](double value) { return std::exp(-value); });
  EstimateRun result;
  for_each_lane([&, exp_error](Index lane) {
    result.set(lane, silu_given(x.at(lane), odds[lane], exp_error));
  });
  return result;
}

void UnorderedSums::add(const EstimateRun& terms, const Rounding& rounding) {
  for_each_lane([&, rounding](Index lane) {
    const Estimate term = terms.at(lane);
    sum_.set(lane, sum_.at(lane) + rounding(term));
    positive_[lane] += std::max(term.value, 0.0);
    negative_[lane] -= std::min(term.value, 0.0);
    terms_[lane] += std::abs(term.value) + term.worst == 0 ? 0.0 : 1.0;
  });
  ++runs_;
}

EstimateRun UnorderedSums::total(const Rounding& rounding) const {
  EstimateRun total = sum_;
  for (int addition = 1; addition < runs_; ++addition) {
    for_each_lane([&, rounding, addition](Index lane) {
      const double peak = std::max(positive_[lane], negative_[lane]);
      const Estimate before{peak, total.worst[lane], total.variance[lane]};
      const Estimate after = rounding(before);
      const double made = addition < terms_[lane] ? 1 : 0;
      total.worst[lane] = std::max(before.worst, made * after.worst);
      total.variance[lane] = std::max(before.variance, made * after.variance);
    });
  }
  return total;
}

}  // namespace qc
