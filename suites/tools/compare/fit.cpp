#include "suites/tools/compare/fit.hpp"

#include <algorithm>
#include <cmath>

namespace qc::compare {
namespace {

// Squared errors, in units of what rounding to nearest leaves. GPTQ moves weights to make up for
// the errors of others, so the limits of the whole leave room for it. Its first columns get next to
// nothing.
constexpr double kMostOfMatrix = 6 * 6;
constexpr double kMostOfQuietColumns = 3 * 3;
constexpr float kMostOfRow = 2.5F * 2.5F;
constexpr float kMostOfRun = 6 * 6;
constexpr float kMostOfFlatRun = 3 * 3;
constexpr float kMostOfColumns = 4 * 4;
/// A matrix whose usual row is above this was compensated. With GPTQ's usual damping, one row may
/// then have 25 times the squared error of half a step, which is 12 times the limit of a row.
constexpr float kCompensated = 1.2F;
constexpr float kWorstCompensation = 12;
/// A column's error must also be this share of the mean column's values.
constexpr float kGrossError = 0.2F;
/// The mean error, in steps. Rounding down gives a half.
constexpr double kMostOffset = 0.3;
/// The standard deviations of a mean, beyond which it is not chance.
constexpr float kDeviations = 6;
/// Calibration singles out inputs, but not this many neighbours.
constexpr Index kNeighbours = 4;

using Flags = Eigen::Array<bool, Eigen::Dynamic, 1>;

std::vector<Index> indices_of(const Flags& flags) {
  std::vector<Index> indices;
  for (Index at = 0; at < flags.size(); ++at) {
    if (flags[at]) indices.push_back(at);
  }
  return indices;
}

/// The lines, of `length` weights each, that are too large or too small. Weights below a step all
/// round to zero, so the part of the error that the gain makes must itself exceed the noise.
Flags off_in_gain(const Sums& sums, Index length, float tolerance) {
  const Values off = (sums.gains() - 1).abs();
  const Values systematic = off.square() * sums.kept;
  const Values scatter = (sums.error - systematic).max(sums.noise) / length;
  return off > tolerance && systematic > 1.5F * sums.noise &&
         systematic > kDeviations * kDeviations * scatter;
}

/// The flags that stand among neighbours.
Flags in_runs(const Flags& flags) {
  Flags kept = Flags::Zero(flags.size());
  for (Index first = 0; first + kNeighbours <= flags.size(); ++first) {
    if (flags.segment<kNeighbours>(first).all()) kept.segment<kNeighbours>(first) = true;
  }
  return kept;
}

/// The ratio of squared errors that a tenth of the columns are below.
double quiet_columns(const Sums& cols) {
  Values ratios = cols.error / cols.noise;
  ratios = ratios.isNaN().select(0, ratios);
  std::nth_element(ratios.begin(), ratios.begin() + ratios.size() / 10, ratios.end());
  return ratios[ratios.size() / 10];
}

/// Misplaced scales may be only a little off. But the error then follows the weights, group by
/// group, which that of rounding or of GPTQ does not.
bool has_gains_of_its_own(const Measurement& measured) {
  constexpr double kLeastGain = 0.05;
  const Sums& rows = measured.rows;
  return measured.error_of_gains > std::max({1.5 * total(rows.noise), 0.45 * total(rows.error),
                                             kLeastGain * kLeastGain * total(rows.original)});
}

/// What the rows of a matrix show of GPTQ.
struct Compensation {
  Compensation(const Measurement& measured, bool quantized)
      : usual(std::clamp(median_of(measured.rows.error / measured.rows.noise), 1.0F, 9.0F)),
        room(Values::Ones(measured.peaks.size())) {
    if (!quantized) return;
    // GPTQ spreads the error of a very large weight's group over the whole row.
    const Sums& rows = measured.rows;
    const float usual_peak = std::max(2.0F, median_of(measured.peaks));
    room = room.max((measured.peaks / usual_peak).square() / 2)
               .max(rows.noise / median_of(rows.noise) / 4);
    spread = total((room > 1).select(rows.error - rows.noise, 0).max(0)) / total(rows.noise);
    seen = usual + spread > kCompensated;
  }

  /// The squared error of the median row, in units of its noise.
  float usual;
  /// By what each row's limits are raised. It is 1 but in the few rows with such weights.
  Values room;
  /// What those rows have beyond their noise, in units of the matrix's.
  float spread = 0;
  bool seen = false;
};

Flags bad_rows_of(const Measurement& measured, const Compensation& gptq, float tolerance) {
  const Index cols = measured.cols.noise.size();
  const Values raised = gptq.room * (gptq.seen ? kWorstCompensation : 1);
  const float by_chance = 1 + kDeviations / std::sqrt(1.0F * cols);
  return measured.rows.error > kMostOfRow * by_chance * raised * measured.rows.noise ||
         measured.best_runs > kMostOfRow * gptq.usual * gptq.room.square() ||
         measured.worst_runs > kMostOfRun * raised || measured.worst_flat_runs > kMostOfFlatRun ||
         off_in_gain(measured.rows, cols, tolerance);
}

Flags bad_cols_of(const Measurement& measured, const Compensation& gptq, float tolerance,
                  bool weighted) {
  const Sums& rows = measured.rows;
  const Sums& cols = measured.cols;
  const float raised = gptq.seen ? gptq.usual * gptq.usual + 4 * gptq.spread : 1;
  const Flags gross = cols.error > kGrossError * kGrossError * cols.original.mean();
  const Flags off = gross && off_in_gain(cols, rows.noise.size(), tolerance);
  Flags lost = off && cols.stored == 0;
  if (weighted) return lost;
  return lost || in_runs(gross && cols.error > kMostOfColumns * raised * cols.noise) ||
         (gptq.seen ? in_runs(off) : off);
}

}  // namespace

Fit::Fit(const Parameter& parameter, Matrix expected, float doubt)
    : stored(&parameter), target(std::move(expected)) {
  judge(doubt);
  if (holds() || !stored->precision.integer) return;
  const Flags dead = measured.cols.stored == 0 && measured.cols.original > measured.cols.noise;
  if (!dead.any() || in_runs(dead).any() || dead.count() > target.cols / 10) return;
  dead_inputs = dead.count();
  target = scaled(std::move(target), {}, 1 - dead.cast<float>());
  judge(doubt);
}

void Fit::judge(float doubt) {
  Precision precision = stored->precision;
  precision.of_value = std::hypot(precision.of_value, doubt);
  measured = measure(stored->values, target, precision);
  const Compensation gptq(measured, precision.quantized);
  const Sums& rows = measured.rows;
  const double chance = kDeviations / std::sqrt(12.0 * target.size());
  const bool too_far = !(total(rows.error) <= kMostOfMatrix * total(rows.noise * gptq.room)) ||
                       quiet_columns(measured.cols) > kMostOfQuietColumns;
  const bool scaled_or_shifted =
      std::abs(measured.gain() - 1) > gain_tolerance() ||
      (precision.quantized && std::abs(measured.offset()) > kMostOffset + chance);
  strays = too_far || (!precision.weighted && has_gains_of_its_own(measured)) ||
           (scaled_or_shifted && total(rows.original) > total(rows.noise));
  const float tolerance = kLineGain + gain_tolerance();
  bad_rows = indices_of(bad_rows_of(measured, gptq, tolerance));
  bad_cols = indices_of(bad_cols_of(measured, gptq, tolerance, precision.weighted));
}

bool Fit::holds() const {
  return !strays && bad_rows.empty() && bad_cols.empty() && measured.rows_not_finite.empty();
}

double Fit::ratio() const {
  const double noise = total(measured.rows.noise);
  return noise > 0 ? std::sqrt(total(measured.rows.error) / noise) : 0;
}

double Fit::gain_tolerance() const {
  // A quantizer that minimizes the squared error shrinks the weights by that error's share.
  constexpr double kLeast = 0.02;
  constexpr double kMost = 0.35;
  const double noise = measured.explained();
  const double chance = kDeviations * noise / std::sqrt(target.size());
  return std::min(kLeast + 2 * noise * noise, kMost) + chance;
}

}  // namespace qc::compare
