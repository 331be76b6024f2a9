#include "suites/tools/compare/diagnosis.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "suites/tools/compare/misplacement.hpp"

namespace qc::compare {
namespace {

constexpr Index kSampleRows = 128;
/// The codes of one 32-bit word.
constexpr Index kShortestRun = 8;

/// "rows 4 to 9", or "3 rows from 4 to 90". The indices are sorted.
std::string span_of(const std::vector<Index>& indices, std::string_view noun) {
  const Index count = std::ssize(indices);
  if (count == 1) return fmt::format("{} {}", noun, indices.front());
  return indices.back() - indices.front() + 1 == count
             ? fmt::format("{}s {} to {}", noun, indices.front(), indices.back())
             : fmt::format("{} {}s from {} to {}", count, noun, indices.front(), indices.back());
}

bool is_local(const std::vector<Index>& bad, Index of) {
  return !bad.empty() && 2 * std::ssize(bad) <= of;
}

/// Where the damage is, as " in rows 4 to 9". Empty if it is everywhere.
std::string place_of(const Fit& fit) {
  const bool in_rows = is_local(fit.bad_rows, fit.target.rows);
  const bool in_cols = is_local(fit.bad_cols, fit.target.cols);
  // Damage to rows shows faintly in columns, and the other way round.
  const auto share = [](const Sums& sums, const std::vector<Index>& bad) {
    return total(sums.error(bad));
  };
  if (in_rows && (!in_cols ||
                  share(fit.measured.rows, fit.bad_rows) >= share(fit.measured.cols, fit.bad_cols)))
    return " in " + span_of(fit.bad_rows, "row");
  return in_cols ? " in " + span_of(fit.bad_cols, "column") : "";
}

/// Runs of one value, where the original has others.
struct FlatRuns {
  std::vector<Index> rows;
  Index first_col = std::numeric_limits<Index>::max();
  Index last_col = 0;
  Index weights = 0;
  Index zeros = 0;
  double error = 0;
};

FlatRuns flat_runs_of(const Fit& fit) {
  FlatRuns runs;
  const Index cols = fit.target.cols;
  const ReadRow read_stored = fit.stored->values.open();
  const ReadRow read_target = fit.target.open();
  Values ours(cols);
  Values theirs(cols);
  for (Index row = 0; row < fit.target.rows; ++row) {
    read_stored(row, ours);
    read_target(row, theirs);
    for (Index first = 0, end = 1; first < cols; first = end++) {
      while (end < cols && ours[end] == ours[first]) ++end;
      const Index count = end - first;
      if (count < std::min(kShortestRun, cols)) continue;
      const float error = (theirs.segment(first, count) - ours[first]).square().sum();
      if (!(error > 2 * fit.measured.rows.noise[row] * count / cols)) continue;
      if (runs.rows.empty() || runs.rows.back() != row) runs.rows.push_back(row);
      runs.first_col = std::min(runs.first_col, first);
      runs.last_col = std::max(runs.last_col, end - 1);
      runs.weights += count;
      runs.zeros += ours[first] == 0 ? count : 0;
      runs.error += error;
    }
  }
  return runs;
}

Damage zeroed(const FlatRuns& runs) {
  return {"zeroed",
          fmt::format("{} weights in {}, within columns {} to {}, {}.", runs.weights,
                      span_of(runs.rows, "row"), runs.first_col, runs.last_col,
                      2 * runs.zeros >= runs.weights
                          ? "are zero where the original's are not: a range was zeroed"
                          : "repeat one code, as when a range of packed bytes was zeroed")};
}

std::optional<Damage> zeroed_range(const Fit& fit) {
  const FlatRuns runs = flat_runs_of(fit);
  // Beside a very large weight, a few small ones in a row may all round to zero.
  const Index rows_hit = std::ssize(runs.rows);
  if (rows_hit == 0 ||
      (runs.weights < 2 * kShortestRun * rows_hit && 2 * rows_hit <= fit.target.rows))
    return std::nullopt;
  // The runs must hold most of the excess error of the rows that are bad, or of all.
  const Sums& rows = fit.measured.rows;
  const Values excess = rows.error - rows.noise;
  const double to_explain = !fit.bad_cols.empty() && fit.bad_rows.empty()
                                ? total(fit.measured.cols.error(fit.bad_cols))
                            : fit.bad_rows.empty() ? total(excess)
                                                   : total(excess(fit.bad_rows));
  return runs.error >= 0.4 * to_explain ? std::optional(zeroed(runs)) : std::nullopt;
}

std::optional<Damage> not_finite(const Fit& fit) {
  if (fit.measured.rows_not_finite.empty()) return std::nullopt;
  return Damage{"not-finite", fmt::format("It has NaNs, infinities or enormous values in {}.",
                                          span_of(fit.measured.rows_not_finite, "row"))};
}

std::optional<Damage> one_factor(const Fit& fit) {
  const double factor = fit.measured.factor();
  if (factor == 0 || std::abs(factor - 1) < fit.gain_tolerance() / 2) return std::nullopt;
  Parameter undone = *fit.stored;
  undone.values = scaled(undone.values, Values::Constant(undone.values.rows, 1 / factor), {});
  const Fit after(undone, fit.target);
  if (!after.holds()) return std::nullopt;
  return constant_factor(factor * after.measured.gain());
}

std::optional<Damage> one_offset(const Fit& fit) {
  const double steps = fit.measured.offset();
  // A mean of one step is 12 times the noise.
  const double share = 12 * steps * steps / (fit.ratio() * fit.ratio());
  if (!fit.stored->precision.integer || share < 0.5 || std::abs(std::abs(steps) - 1) > 0.4)
    return std::nullopt;
  return Damage{
      "zero-point",
      fmt::format("Every weight is about one step too {}, as when zero points are off by one.",
                  steps > 0 ? "high" : "low")};
}

/// Tries a factor, and then an offset, of each group's own in some of the worst rows.
std::optional<Damage> wrong_in_groups(const Fit& fit) {
  const Precision& precision = fit.stored->precision;
  if (!precision.quantized || precision.group_map) return std::nullopt;
  const Index cols = fit.target.cols;
  const Index size = precision.group_size == 0 ? cols : precision.group_size;
  const ReadRow read_stored = fit.stored->values.open();
  const ReadRow read_target = fit.target.open();
  Values ours(cols);
  Values theirs(cols);
  double before = 0, after_factor = 0, after_offset = 0, noise = 0;
  const Index count = fit.bad_rows.empty() ? fit.target.rows : std::ssize(fit.bad_rows);
  for (Index at = 0; at < count; at += ceil_div(count, kSampleRows)) {
    const Index row = fit.bad_rows.empty() ? at : fit.bad_rows[at];
    read_stored(row, ours);
    read_target(row, theirs);
    noise += fit.measured.rows.noise[row];
    for (Index first = 0; first < cols; first += size) {
      const Values q = ours.segment(first, std::min(size, cols - first));
      const Values w = theirs.segment(first, q.size());
      const float squares = q.square().sum();
      before += (q - w).square().sum();
      after_factor += (q * (squares > 0 ? (q * w).sum() / squares : 0) - w).square().sum();
      after_offset += (q - w - (q - w).mean()).square().sum();
    }
  }
  // A factor of zero leaves all of the original, which at two bits is little more than the noise.
  const double most = noise * std::min(4.0, 0.3 / std::pow(fit.measured.explained(), 2));
  const double after = std::min(after_factor, after_offset);
  if (after > most || before - after < 0.5 * (before - noise) || before < 2 * after)
    return std::nullopt;
  if (after_factor < after_offset) {
    return Damage{"wrong-scales",
                  fmt::format("Its codes fit the original, but its scales{} do not, as when scales "
                              "are transposed, misplaced or overwritten.",
                              place_of(fit))};
  }
  return Damage{"zero-point",
                fmt::format("Its codes fit the original, but whole groups{} are shifted, as when "
                            "zero points are wrong or packed in another order.",
                            place_of(fit))};
}

std::optional<Damage> misplaced(const Fit& fit) {
  const Index first = fit.bad_rows.empty() ? 0 : fit.bad_rows.front() / kSampleRows * kSampleRows;
  const Range rows{first, std::min(kSampleRows, fit.target.rows - first)};
  return misplacement_of(fit.stored->values.sample(rows), fit.target.sample(rows),
                         fit.stored->precision, first == 0 && fit.target.rows == fit.target.cols);
}

}  // namespace

Damage diagnose(const Fit& fit) {
  if (std::optional<Damage> damage = not_finite(fit)) return *damage;
  const std::string size = error_sentence(fit.measured.error(), fit.measured.explained());
  for (const auto cause : {one_factor, one_offset, zeroed_range, misplaced, wrong_in_groups}) {
    std::optional<Damage> damage = cause(fit);
    if (!damage) continue;
    if (cause != one_factor) damage->message += " " + size;
    return *damage;
  }
  const std::string place = place_of(fit);
  return {kDiffers, place.empty() ? size
                                  : fmt::format("It differs from the original{}, by more than "
                                                "quantization explains. {}",
                                                place, size)};
}

std::optional<Damage> lost_values(const Fit& fit) {
  constexpr Index kLongRun = 32;
  if (std::optional<Damage> damage = not_finite(fit)) return damage;
  // Coarse codes have short runs by chance.
  if (fit.measured.explained() > 0.15) return std::nullopt;
  const FlatRuns runs = flat_runs_of(fit);
  const bool lost = !runs.rows.empty() && runs.weights >= kLongRun * std::ssize(runs.rows);
  return lost ? std::optional(zeroed(runs)) : std::nullopt;
}

Damage constant_factor(double factor) {
  return {"constant-factor",
          fmt::format("It is {:.3g} times what the original gives, as when its scales are off by a "
                      "constant factor.",
                      factor)};
}

std::string error_sentence(double error, double explained) {
  return fmt::format("Its error is {} of the original, where rounding explains {}.", percent(error),
                     percent(explained));
}

std::string percent(double share) {
  if (share >= 100) return fmt::format("{:.2g} times the size", share);
  return share >= 0.1 ? fmt::format("{:.0f}%", 100 * share) : fmt::format("{:.2g}%", 100 * share);
}

}  // namespace qc::compare
