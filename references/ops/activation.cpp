#include "references/ops/activation.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace qc {
namespace {

/// The relative error allowed to a hardware exp or tanh.
double exp_error(const Numerics& numerics) {
  return numerics.fast_exp ? 0x1p-11 : 0;
}

Estimate step(const Estimate& x, DType dtype, const Numerics& numerics) {
  return numerics.rounds_every_step ? numerics.store(dtype)(x) : x;
}

/// No error grows by clamping.
Estimate clamped(Estimate x, double lowest, double highest) {
  x.value = std::clamp(x.value, lowest, highest);
  return x;
}

/// f(x), given |f'(x)| and the most that |f''| can be. By Taylor's theorem, an error e in x moves
/// it by at most (slope + curvature · e / 2) · e.
Estimate through(const Estimate& x, double value, double slope, double curvature) {
  const double likely_slope = slope + curvature * x.bound() / 2;
  return {value, (slope + curvature * x.worst / 2) * x.worst,
          likely_slope * likely_slope * x.variance};
}

/// x · Φ(x), with the normal distribution Φ by erf or by its approximation with tanh.
Estimate gelu(const Estimate& x, bool by_tanh, const Numerics& numerics) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  constexpr double kCubic = 0.044715;
  constexpr double kCurvature = 0.8;
  const double square = x.value * x.value;
  const double tanh = std::tanh(sqrt2 * inv_sqrtpi * x.value * (1 + kCubic * square));
  const double phi = (1 + (by_tanh ? tanh : std::erf(x.value / sqrt2))) / 2;
  const double density =
      inv_sqrtpi / sqrt2 *
      (by_tanh ? (1 - tanh * tanh) * (1 + 3 * kCubic * square) : std::exp(-square / 2));
  Estimate result = through(x, x.value * phi, std::abs(phi + x.value * density), kCurvature);
  // For negative x the sum in Φ cancels, so its error is relative to 1, and not to Φ.
  result.add_error(std::abs(x.value) * (8 * kUnitRoundoff + exp_error(numerics)));
  return result;
}

Estimate squared_relu(const Estimate& x) {
  const double positive = std::max(x.value, 0.0);
  Estimate result = through(x, positive * positive, 2 * positive, 2);
  result.add_error(kUnitRoundoff * result.value);
  return result;
}

Estimate gpt_oss_activated(double limit, const Estimate& gate, const Estimate& up, DType dtype,
                           const Numerics& numerics) {
  constexpr double kSigmoidGain = 1.702;
  const Estimate bounded = clamped(gate, -HUGE_VAL, limit);
  // g · sigmoid(a g) is silu(a g) / a.
  const Estimate argument = step(bounded * Estimate{kSigmoidGain}, dtype, numerics);
  Estimate gated = silu(argument, exp_error(numerics)) * Estimate{1 / kSigmoidGain};
  if (numerics.rounds_every_step) {
    // The sigmoid is rounded by itself, before the product.
    const double sigmoid = 1 / (1 + std::exp(-argument.value));
    gated.add_error(std::abs(bounded.value) * numerics.store(dtype).error_at(2 * sigmoid));
  }
  Estimate linear = clamped(up, -limit, limit) + Estimate{1};
  linear.add_error(kUnitRoundoff * std::abs(linear.value));
  return step(gated, dtype, numerics) * step(linear, dtype, numerics);
}

}  // namespace

Estimate activated(const Activation& activation, const Estimate& gate, const Estimate& up,
                   DType dtype, const Numerics& numerics) {
  using enum Activation::Kind;
  const double limit = activation.limit == 0 ? HUGE_VAL : activation.limit;
  if (activation.kind == kGptOss) return gpt_oss_activated(limit, gate, up, dtype, numerics);
  const Estimate linear = clamped(up, -limit, limit);
  if (activation.kind == kRelu2) return squared_relu(linear);
  const Estimate argument = clamped(gate, -HUGE_VAL, limit);
  const Estimate gated = activation.kind == kSilu
                             ? silu(argument, exp_error(numerics))
                             : gelu(argument, activation.kind == kGeluTanh, numerics);
  return step(gated, dtype, numerics) * linear;
}

EstimateRun activated(const Activation& activation, const EstimateRun& gate, const EstimateRun& up,
                      DType dtype, const Numerics& numerics) {
  // Nearly every model has this one, so it alone takes whole vectors.
  if (activation.kind == Activation::Kind::kSilu && activation.limit == 0) {
    const EstimateRun gated = silu(gate, exp_error(numerics));
    return (numerics.rounds_every_step ? rounded(gated, numerics.store(dtype)) : gated) * up;
  }
  EstimateRun result;
  for (Index lane = 0; lane < kRunLength; ++lane)
    result.set(lane, activated(activation, gate.at(lane), up.at(lane), dtype, numerics));
  return result;
}

}  // namespace qc
