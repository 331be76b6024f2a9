#include "suites/harness/check/gain.hpp"

#include <algorithm>
#include <cmath>

namespace qc {
namespace {

/// With fewer elements a slope is too noisy to help, and too far from normal.
constexpr Index kLeastElements = 64;
/// The mean squared error, in variances, below which an output counts as exact.
constexpr double kExactNoise = 1e-10;
constexpr Index kLeastGains = 10;
/// Of one test. A run has far fewer than 10,000, so it errs less than once in a million.
constexpr double kFalseAlarmRate = 1e-10;
/// What float32 constants, reciprocals and the accumulators of matrix instructions may add up to.
constexpr double kFloat32Bias = 0x1p-15;
constexpr double kFastExpBias = 0x1p-11;
/// In relative standard deviations: the bias of ties that go one way, and that of truncating every
/// step, where errors add up in place of their squares.
constexpr double kTieBias = 1.0 / 6;
constexpr double kTruncationBias = 4;

}  // namespace

std::optional<Gain> gain_of(const Grid<double>& actual, const Estimates& expected,
                            const Numerics& numerics) {
  double along = 0;
  double energy = 0;
  double noise = 0;
  Index elements = 0;
  for (std::size_t i = 0; const Estimate& cell : expected.cells()) {
    const double error = actual.cells()[i++] - cell.value;
    // So large a variance is that of a choice between two codes, which a tie rule may always make
    // in one way.
    if (cell.value == 0 || !(cell.variance < cell.worst * cell.worst / 2)) continue;
    along += error * cell.value / cell.variance;
    energy += cell.value * cell.value / cell.variance;
    noise += error * error / cell.variance;
    ++elements;
  }
  // Where nothing was rounded, the last store would hide a small gain.
  if (elements < kLeastElements || noise < kExactNoise * static_cast<double>(elements) ||
      !std::isfinite(along / energy))
    return std::nullopt;

  const double deviation = std::sqrt(static_cast<double>(elements) / energy);
  // Errors that pass through a curve, such as SiLU or a quantizer, gain a mean of the second order.
  const double allowed = kFloat32Bias + (numerics.fast_exp ? kFastExpBias : 0) +
                         kTieBias * deviation + 2 * deviation * deviation;
  const bool truncates = numerics.truncating_accumulator || numerics.narrow_fp8_sums;
  return Gain{along / energy, allowed, allowed + (truncates ? kTruncationBias * deviation : 0)};
}

void GainSums::add(const Gain& gain) {
  add(GainSums{1, gain, gain.slope * gain.slope});
}

void GainSums::add(const GainSums& others) {
  count += others.count;
  total = {total.slope + others.total.slope, total.allowed_above + others.total.allowed_above,
           total.allowed_below + others.total.allowed_below};
  squares += others.squares;
}

Gain GainSums::mean() const {
  const auto gains = static_cast<double>(count);
  return {total.slope / gains, total.allowed_above / gains, total.allowed_below / gains};
}

bool GainSums::is_biased() const {
  const auto [slope, above, below] = mean();
  return std::max(slope - above, -slope - below) > margin_for_chance();
}

double GainSums::least_seen() const {
  return count < kLeastGains ? HUGE_VAL : mean().allowed_below + margin_for_chance();
}

double GainSums::margin_for_chance() const {
  if (count < kLeastGains) return HUGE_VAL;
  const auto gains = static_cast<double>(count);
  const double freedom = gains - 1;
  const double variance = std::max(squares - total.slope * total.slope / gains, 0.0) / freedom;
  // Student's |t| exceeds a value t with a probability of at most (1 + t²/ν)^(-ν/2).
  const double t_squared = freedom * (std::pow(kFalseAlarmRate, -2 / freedom) - 1);
  return std::sqrt(t_squared * variance / gains);
}

}  // namespace qc
