// The arithmetic of error bounds. docs/judging.md derives each rule.
#pragma once

#include "references/base/dtype.hpp"
#include "references/base/grid.hpp"

namespace qc {

/// The relative error of one float32 operation, rounded to nearest.
inline constexpr double kUnitRoundoff = 0x1p-24;
/// Standard deviations of accumulated rounding error that an element may be off.
inline constexpr double kSigmas = 6;

/// An exact value, and how far from it a correct implementation may land.
struct Estimate {
  double value = 0;
  /// The error if every rounding went the same way.
  double worst = 0;
  /// The variance of the error if roundings are independent.
  double variance = 0;

  /// The allowed error: the lesser of the worst case and `sigmas` standard deviations.
  double bound(double sigmas = kSigmas) const;
  /// Adds one error that is uniform within `magnitude` either way.
  void add_error(double magnitude) {
    worst += magnitude;
    variance += magnitude * magnitude / 3;
  }
  bool is_exactly_zero() const { return value == 0 && worst == 0; }
};

using Estimates = Grid<Estimate>;

/// The numbers from `low` to `high`, both included.
struct Interval {
  double low = 0;
  double high = 0;

  double middle() const { return (low + high) / 2; }
  double radius() const { return (high - low) / 2; }
};

Estimates exactly(const Grid<double>& values);
Grid<double> values_of(const Estimates& estimates);

/// What writing a value in a float type does to it.
struct Rounding {
  explicit Rounding(DType dtype, bool towards_zero = false);

  /// The greatest error for a value of this magnitude.
  double error_at(double magnitude) const;
  Estimate operator()(Estimate unrounded) const;

  int precision;
  int min_exponent;
  bool truncates;
};

/// The exact sum of independent estimates.
Estimate operator+(const Estimate& left, const Estimate& right);
/// A float32 product.
Estimate operator*(const Estimate& left, const Estimate& right);
/// x / (1 + exp(-x)) in float32, where exp may have a further relative error.
Estimate silu(const Estimate& x, double exp_error);
/// Covers an implementation that computes one value in either of two ways.
Estimate either(const Estimate& first, const Estimate& second);

/// A sum whose terms and running total are all rounded, in an unknown order, as by atomic adds.
class UnorderedSum {
 public:
  void add(const Estimate& term, const Rounding& rounding);
  Estimate total(const Rounding& rounding) const;

 private:
  Estimate sum_;
  double positive_ = 0;
  double negative_ = 0;
  int terms_ = 0;
};

}  // namespace qc
