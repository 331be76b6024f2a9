#include "references/ops/estimate.hpp"

#include <algorithm>
#include <cmath>

namespace qc {
namespace {

double squared(double value) {
  return value * value;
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

Rounding::Rounding(DType dtype, bool truncates)
    : precision(minifloat_of(dtype).mantissa_bits + (truncates ? 0 : 1)),
      min_exponent(minifloat_of(dtype).min_exponent()) {}

double Rounding::error_at(double magnitude) const {
  if (magnitude == 0) return 0;
  return power_of_two(std::max(exponent_of(magnitude), min_exponent) - precision);
}

Estimate Rounding::operator()(Estimate unrounded) const {
  const double magnitude = std::abs(unrounded.value);
  unrounded.variance += squared(error_at(magnitude + unrounded.bound())) / 3;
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
  // |silu'| never exceeds 1.1, and |silu''| never exceeds 1/2.
  constexpr double kSteepest = 1.1;
  const double sigmoid = 1 / (1 + std::exp(-x.value));
  const double slope = std::abs(sigmoid * (1 + x.value * (1 - sigmoid)));
  Estimate result{x.value * sigmoid, std::min(kSteepest, slope + x.worst / 4) * x.worst,
                  squared(slope + x.bound() / 4) * x.variance};
  result.add_error(std::abs(result.value) *
                   (4 * kUnitRoundoff * (2 + std::abs(x.value)) + exp_error));
  // Below about -88, exp(-x) overflows float32 and the quotient is zero.
  if (x.value < -80) result.add_error(std::abs(result.value));
  return result;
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

}  // namespace qc
