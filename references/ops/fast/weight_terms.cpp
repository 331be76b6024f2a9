#include "references/ops/fast/weight_terms.hpp"

#include <limits>
#include <numbers>
#include <type_traits>

// Highway includes this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "references/ops/fast/weight_terms.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace qc::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class Real>
constexpr hn::ScalableTag<Real> kTag;
template <class Real>
using Vector = hn::Vec<hn::ScalableTag<Real>>;

template <class Real>
HWY_INLINE Vector<Real> all(double value) {
  return hn::Set(kTag<Real>, static_cast<Real>(value));
}

template <class Real>
HWY_INLINE Vector<Real> load_as(const double* weights) {
  const auto low = hn::Load(kTag<double>, weights);
  if constexpr (std::is_same_v<Real, double>) {
    return low;
  } else if constexpr (constexpr hn::Rebind<Real, hn::ScalableTag<double>> kHalf;
                       hn::MaxLanes(kTag<Real>) == 1) {
    return hn::DemoteTo(kHalf, low);
  } else {
    const auto high = hn::Load(kTag<double>, weights + hn::Lanes(kHalf));
    return Combine(kTag<Real>, hn::DemoteTo(kHalf, high), hn::DemoteTo(kHalf, low));
  }
}

/// What a Rounding does to weights.
template <class Real>
class Rounded {
 public:
  explicit Rounded(const Rounding& rounding)
      : lowest_(all<Real>(power_of_two(rounding.min_exponent))),
        most_(all<Real>(power_of_two(-rounding.precision))),
        uniform_(all<Real>(power_of_two(-rounding.precision) * std::numbers::inv_sqrt3)),
        coarse_(all<Real>(coarse_multiple(rounding))) {}

  /// As Rounding::error_at.
  HWY_INLINE Vector<Real> worst(Vector<Real> weight) const {
    return hn::Mul(binade(weight), most_);
  }

  /// Equal weights round alike, so a row with few values does not average out to the variance of a
  /// uniform error. A weight therefore counts with its own error where that is greater.
  template <bool kTruncates>
  HWY_INLINE Vector<Real> variance(Vector<Real> weight) const {
    const auto power = binade(weight);
    const auto exact = kTruncates ? hn::Abs(weight) : weight;
    auto own = hn::Sub(exact, hn::NegMulAdd(power, coarse_, hn::MulAdd(power, coarse_, exact)));
    if constexpr (kTruncates)
      own = hn::Add(own, hn::IfThenElseZero(hn::Lt(own, all<Real>(0)), hn::Mul(power, most_)));
    const auto deviation = hn::Max(hn::Abs(own), hn::Mul(power, uniform_));
    return hn::Mul(deviation, deviation);
  }

 private:
  /// Near this multiple of its binade, numbers are a step apart, so adding it rounds a weight.
  /// It is 0 for float32, which is what a weight is rounded from.
  static double coarse_multiple(const Rounding& rounding) {
    if (rounding.precision + 1 >= std::numeric_limits<float>::digits) return 0;
    const int digits = std::numeric_limits<Real>::digits - (rounding.truncates ? 1 : 0);
    return 1.5 * power_of_two(digits - rounding.precision);
  }

  HWY_INLINE Vector<Real> binade(Vector<Real> weight) const {
    const auto exponent = hn::And(weight, all<Real>(std::numeric_limits<double>::infinity()));
    return hn::IfThenZeroElse(hn::Eq(weight, all<Real>(0)), hn::Max(exponent, lowest_));
  }

  Vector<Real> lowest_;
  Vector<Real> most_;
  Vector<Real> uniform_;
  Vector<Real> coarse_;
};

/// The term is fixed when compiling, which keeps branches out of the loop.
template <ErrorTerm kKind, bool kRounds, bool kTruncates, class Real>
HWY_INLINE void write_as(const WeightTerm& term, StridedRows<double> weights,
                         StridedRows<Real> terms) {
  const Rounded<Real> rounded(kRounds ? *term.rounding : Rounding(DType::kF32));
  const auto share = all<Real>(term.share);
  const Index cols = padded(weights.cols);
  for (Index row = 0; row < weights.rows; ++row) {
#pragma GCC unroll 2
    for (Index col = 0; col < cols; col += hn::Lanes(kTag<Real>)) {
      const auto weight = load_as<Real>(weights.row(row) + col);
      auto result = kKind == ErrorTerm::kWorst ? hn::Abs(weight) : hn::Mul(weight, weight);
      if constexpr (!kRounds) {
        result = hn::Mul(result, share);
      } else if constexpr (kKind == ErrorTerm::kWorst) {
        result = hn::MulAdd(result, share, rounded.worst(weight));
      } else {
        result = hn::MulAdd(result, share, rounded.template variance<kTruncates>(weight));
      }
      hn::Store(result, kTag<Real>, terms.row(row) + col);
    }
  }
}

template <class Real>
HWY_INLINE void write(const WeightTerm& term, const StridedRows<double>& weights,
                      const StridedRows<Real>& terms) {
  using enum ErrorTerm;
  if (term.kind == kWorst) {
    if (!term.rounding) return write_as<kWorst, false, false>(term, weights, terms);
    return write_as<kWorst, true, false>(term, weights, terms);
  }
  if (!term.rounding) return write_as<kVariance, false, false>(term, weights, terms);
  if (term.rounding->truncates) return write_as<kVariance, true, true>(term, weights, terms);
  write_as<kVariance, true, false>(term, weights, terms);
}

void write_floats(const WeightTerm& term, const StridedRows<double>& weights,
                  const StridedRows<float>& terms) {
  write(term, weights, terms);
}

void write_doubles(const WeightTerm& term, const StridedRows<double>& weights,
                   const StridedRows<double>& terms) {
  write(term, weights, terms);
}

}  // namespace
}  // namespace qc::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace qc {

HWY_EXPORT(write_floats);
HWY_EXPORT(write_doubles);

void write_terms(const WeightTerm& term, const StridedRows<double>& weights,
                 const StridedRows<float>& terms) {
  HWY_DYNAMIC_DISPATCH(write_floats)(term, weights, terms);
}

void write_terms(const WeightTerm& term, const StridedRows<double>& weights,
                 const StridedRows<double>& terms) {
  HWY_DYNAMIC_DISPATCH(write_doubles)(term, weights, terms);
}

}  // namespace qc
#endif
