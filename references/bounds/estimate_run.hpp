// The arithmetic of estimate.hpp on several neighbours at once, in vector registers.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>

#include "references/bounds/estimate.hpp"

namespace qc {

inline constexpr Index kRunLength = 16;

struct EstimateRun {
  using Lanes = std::array<double, kRunLength>;

  Estimate at(Index lane) const { return {value[lane], worst[lane], variance[lane]}; }
  void set(Index lane, const Estimate& estimate) {
    value[lane] = estimate.value;
    worst[lane] = estimate.worst;
    variance[lane] = estimate.variance;
  }
  /// Writes as many lanes as there are cells.
  void copy_to(std::span<Estimate> cells) const {
    for (Index lane = 0; Estimate& cell : cells) cell = at(lane++);
  }

  alignas(32) Lanes value;
  Lanes worst;
  Lanes variance;
};

EstimateRun rounded(const EstimateRun& run, const Rounding& rounding);
EstimateRun operator*(const EstimateRun& run, const Estimate& factor);

/// An UnorderedSum in each lane.
class UnorderedSums {
 public:
  void add(const EstimateRun& terms, const Rounding& rounding);
  EstimateRun total(const Rounding& rounding) const;

 private:
  EstimateRun sum_{};
  EstimateRun::Lanes positive_{};
  EstimateRun::Lanes negative_{};
  EstimateRun::Lanes terms_{};
};

/// At least the square root, and at most 7% more: a tangent to it, made by halving the exponent.
inline double root_or_more(double value) {
  constexpr auto kOne = std::bit_cast<std::uint64_t>(1.0);
  const auto root = std::bit_cast<double>((std::bit_cast<std::uint64_t>(value) + kOne + 1) / 2);
  return value == 0 ? 0 : root;
}

/// Rounding::error_at in float or double, in a form that the compiler can vectorize.
template <class Real>
class RoundingError {
 public:
  explicit RoundingError(const Rounding& rounding)
      : lowest_binade_(two_to(rounding.min_exponent)), relative_(two_to(-rounding.precision)) {}

  Real operator()(Real value) const {
    constexpr auto kExponent = std::bit_cast<Bits>(Limits::infinity());
    const auto binade = std::bit_cast<Real>(std::bit_cast<Bits>(value) & kExponent);
    const Real lowest = value == 0 ? 0 : lowest_binade_;
    return (binade < lowest ? lowest : binade) * relative_;
  }

 private:
  using Limits = std::numeric_limits<Real>;
  using Bits = std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t>;

  static Real two_to(int exponent) {
    const int biased = exponent + Limits::max_exponent - 1;
    return std::bit_cast<Real>(static_cast<Bits>(biased) << (Limits::digits - 1));
  }

  Real lowest_binade_;
  Real relative_;
};

}  // namespace qc
