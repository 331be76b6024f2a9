// The arithmetic of estimate.hpp on several neighbours at once, in vector registers.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "references/bounds/estimate.hpp"

namespace qc {

inline constexpr Index kRunLength = 32;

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

  alignas(64) Lanes value;
  Lanes worst;
  Lanes variance;
};

EstimateRun rounded(const EstimateRun& run, const Rounding& rounding);
EstimateRun operator*(const EstimateRun& run, const Estimate& factor);
EstimateRun operator*(const EstimateRun& left, const EstimateRun& right);
EstimateRun silu(const EstimateRun& x, double exp_error);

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
  int runs_ = 0;
};

/// At least the square root, and at most 7% more: a tangent to it, made by halving the exponent.
inline double root_or_more(double value) {
  constexpr auto kOne = std::bit_cast<std::uint64_t>(1.0);
  const auto root = std::bit_cast<double>((std::bit_cast<std::uint64_t>(value) + kOne + 1) / 2);
  return value == 0 ? 0 : root;
}

}  // namespace qc
