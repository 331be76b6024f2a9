#include "suites/tools/compare/fit.hpp"

#include <algorithm>
#include <cmath>

namespace qc::compare {
namespace {

// Errors, in units of what rounding to nearest leaves. GPTQ moves weights to make up for the errors
// of others. Its usual damping allows five times the error, but hardly any in the first columns.
constexpr double kMostOfMatrix = 6;
constexpr double kMostOfQuietColumns = 3;
constexpr float kMostOfFlatRun = 3;
constexpr float kMostOfRow = 2.5F;
constexpr float kMostOfRun = 6;
constexpr float kMostOfColumns = 4;
/// A matrix whose usual row has this much squared error was compensated. The limits of a row and of
/// a run are then raised by the second, in squares: one row may have the worst case of all.
constexpr float kCompensated = 1.2F;
constexpr float kWorstCompensation = 12;
/// A column's error must also be this share of the mean column's values.
constexpr float kGrossError = 0.2F;
/// With an importance matrix, types that are this coarse give up whole groups for one input.
constexpr double kCoarse = 0.15;
/// The mean error, in steps. Rounding down gives a half.
constexpr double kMostOffset = 0.3;
/// Of a mean, beyond which it is not chance.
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
Flags off_in_gain(const Sums& sums, Index length, float tolerance, const Values& room) {
  const Values off = (sums.gains() - 1).abs();
  const Values systematic = off.square() * sums.kept;
  const Values scatter = (sums.error - systematic).max(sums.noise) / length;
  return off > tolerance && systematic > 1.5F * sums.noise * room &&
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

/// The ratio of errors that a tenth of the columns are below.
double quiet_columns(const Sums& cols) {
  Values ratios = cols.error / cols.noise;
  ratios = ratios.isNaN().select(0, ratios);
  std::nth_element(ratios.begin(), ratios.begin() + ratios.size() / 10, ratios.end());
  return std::sqrt(ratios[ratios.size() / 10]);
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
  const Sums& rows = measured.rows;
  const Sums& cols = measured.cols;
  // GPTQ spreads the error of a group with an outlier over the whole row.
  const Values room =
      precision.quantized ? (measured.peaks.square() / 8).max(1).eval() : Values::Ones(target.rows);
  const double chance = kDeviations / std::sqrt(12.0 * target.size());
  const bool has_values = total(rows.original) > total(rows.noise);
  strays =
      !(total(rows.error) <= kMostOfMatrix * kMostOfMatrix * total(rows.noise * room)) ||
      quiet_columns(cols) > kMostOfQuietColumns ||
      (has_values && std::abs(measured.gain() - 1) > gain_tolerance()) ||
      (has_values && precision.quantized && std::abs(measured.offset()) > kMostOffset + chance);

  const Values ratios = rows.error / rows.noise;
  const float usual = std::clamp(median_of({ratios.begin(), ratios.end()}), 1.0, 9.0);
  const bool compensated = precision.quantized && usual > kCompensated;
  // That worst case falls on the rows with a model's few very large weights.
  const float usual_noise = median_of({rows.noise.begin(), rows.noise.end()});
  const Values unusual = compensated ? room.max(rows.noise / usual_noise / 4).eval() : room;
  const Values raised = unusual * (compensated ? kWorstCompensation : 1);
  const float tolerance = kLineGain + gain_tolerance();
  const float by_chance = 1 + kDeviations / std::sqrt(1.0F * target.cols);
  bad_rows = indices_of(ratios > kMostOfRow * kMostOfRow * by_chance * raised ||
                        measured.best_runs > kMostOfRow * kMostOfRow * usual * unusual.square() ||
                        measured.worst_runs > kMostOfRun * kMostOfRun * raised ||
                        measured.worst_flat_runs > kMostOfFlatRun * kMostOfFlatRun ||
                        off_in_gain(rows, target.cols, tolerance, room));

  const Flags gross = cols.error > kGrossError * kGrossError * cols.original.mean();
  const Flags noisy = cols.error > kMostOfColumns * kMostOfColumns * usual * usual * cols.noise;
  const Flags off = gross && off_in_gain(cols, target.rows, tolerance, Values::Ones(target.cols));
  Flags bad = in_runs(gross && noisy) || (off && cols.stored == 0);
  if (precision.integer || measured.explained() < kCoarse)
    bad = bad || (compensated ? in_runs(off) : off);
  bad_cols = indices_of(bad);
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
