#include "suites/tools/compare/smoothing.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "references/base/text.hpp"
#include "suites/tools/compare/keys.hpp"

namespace qc::compare {
namespace {

constexpr Index kSampleRows = 32;
/// Cosines that differ by less are told apart by their size. Rounding a norm changes them as much.
constexpr double kSameCosine = 2e-5;
/// Factors are taken to be within this, either way, so that none is infinite.
constexpr float kLargestFactor = 1e6F;

/// Below this, a norm's weight has too few digits in float16 to tell a factor.
constexpr float kDeadNorm = 1e-6F;

/// Projections, and then those that they feed.
constexpr auto kFeeds = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"v_proj wv", "o_proj out_proj wo dense proj"},
    {"up_proj", "down_proj"},
    {"fc1 linear_fc1 dense_h_to_4h c_fc", "fc2 linear_fc2 dense_4h_to_h c_proj"},
    {"gate_proj", "c_proj"},
});

Values bounded(const Values& factors) {
  return factors.isNaN().select(1, factors).max(1 / kLargestFactor).min(kLargestFactor);
}

/// How far each factor is from the usual one, in logarithms.
Values deviations_of(const Values& factors) {
  const Values logarithms = factors.log();
  return (logarithms - median_of(logarithms)).abs();
}

/// How far rounding alone moves the factor of a line with `length` weights.
float uncertainty_of(const Fit& fit, Index length) {
  return 2 * fit.measured.explained() / std::sqrt(length);
}

bool varies(const Values& factors, float uncertainty) {
  return median_of(deviations_of(factors)) > uncertainty;
}

/// For each column of the second module, the row of the first that feeds it. Several heads of
/// attention may share one of values. Empty if the sizes do not fit.
std::vector<Index> feeding_rows(Index rows, Index cols, Index heads) {
  const Index head = rows == cols ? 1 : heads != 0 && cols % heads == 0 ? cols / heads : 0;
  if (head == 0 || rows % head != 0 || cols % rows != 0) return {};
  std::vector<Index> feeding(cols);
  for (Index col = 0; col < cols; ++col)
    feeding[col] = col / head / (cols / rows) * head + col % head;
  return feeding;
}

/// Two linked modules that do not both hold as they are.
class Linker {
 public:
  Linker(Link& link, std::vector<Index> feeding)
      : link_(link),
        first_(link.first),
        second_(link.second),
        feeding_(std::move(feeding)),
        of_rows_(bounded(first_.measured.rows.factors())),
        of_cols_(bounded(second_.measured.cols.factors())),
        row_doubt_(uncertainty_of(first_, first_.target.cols)),
        col_doubt_(uncertainty_of(second_, second_.target.rows)) {}

  void solve() {
    if (!varies(of_rows_, row_doubt_) && !varies(of_cols_, col_doubt_)) return;
    const Fit first_alone = fit_first(of_rows_);
    if (!first_alone.holds()) return blame_first();
    // Clipping shrinks a factor, and a gain makes up for that.
    of_rows_ = bounded(of_rows_ * first_alone.measured.rows.gains());
    // A row of next to nothing tells no factor.
    const Sums& rows = first_.measured.rows;
    of_rows_ = (rows.original > rows.noise).select(of_rows_, rows_by_columns());
    link_.factors = of_rows_;
    link_.first = first_alone;
    link_.second = fit_second(1 / of_rows_(feeding_), row_doubt_);
    // Factors that do the second no good are not smoothing, though its limits may have room.
    if (second_.holds() && link_.second.measured.error() > second_.measured.error()) {
      link_ = {first_, second_};
      return;
    }
    if (link_.second.holds() || first_.holds()) return;
    if (const Fit second_alone = fit_second(of_cols_, 0); second_alone.holds())
      settle(second_alone);
  }

 private:
  Fit fit_first(const Values& factors) const {
    return {*first_.stored, scaled(first_.target, factors, {})};
  }

  Fit fit_second(const Values& factors, float doubt) const {
    return {*second_.stored, scaled(second_.target, {}, factors), doubt};
  }

  /// The factors of the first's rows that would cancel those of the second's columns.
  Values rows_by_columns() const {
    Values factors(of_rows_.size());
    for (Index col = 0; const Index row : feeding_) factors[row] = 1 / of_cols_[col++];
    return factors;
  }

  /// The first fits under no factors, so nothing is left to check the second's against.
  void blame_first() {
    if (second_.holds() || !varies(of_cols_, col_doubt_)) return;
    const Fit second_alone = fit_second(of_cols_, 0);
    if (!second_alone.holds()) return;
    link_.second = second_alone;
    link_.first = fit_first(rows_by_columns());
  }

  /// Each fits under factors of its own, and they do not cancel. The damaged one is that whose
  /// factors stand out where they disagree.
  void settle(const Fit& second_alone) {
    constexpr Index kLeastGroup = 8;
    constexpr float kLeastSmoothing = 0.01F;
    of_cols_ = bounded(of_cols_ * second_alone.measured.cols.gains());
    const Values products = (of_rows_(feeding_) * of_cols_).log();
    const float usual = median_of(products);
    const Sums& cols = second_alone.measured.cols;
    // The factor of a column whose weights are below a step is not known, unless all are zero.
    const auto told = cols.original > 2 * cols.noise || cols.stored == 0;
    const auto count_off = [&](float from) {
      return (told && (products - from).abs() > kLineGain + 3 * col_doubt_).count();
    };
    if (std::abs(usual) > first_.gain_tolerance() &&
        std::abs(usual) < std::log(kLargestFactor) / 2 &&
        count_off(usual) <= products.size() / 50) {
      link_ = varies(of_rows_, kLeastSmoothing + row_doubt_)
                  ? Link{link_.first, second_alone, link_.factors, std::exp(usual)}
                  : Link{first_, second_};
      return;
    }
    const Values off = (told && products.abs() > kLineGain + 3 * col_doubt_).cast<float>();
    const float of_first = (off * deviations_of(of_rows_)(feeding_)).sum();
    const float of_second = (off * deviations_of(of_cols_)).sum();
    // Columns have no scale of their own, so a few can only be lost.
    const bool too_few = off.sum() < kLeastGroup && !(off > 0 && cols.stored == 0).any();
    if (off.sum() == 0) link_.second = second_alone;
    if (off.sum() == 0 || (of_second > of_first && !too_few)) return;
    Values expected = of_rows_;
    for (Index col = 0; col < off.size(); ++col) {
      if (off[col] != 0) expected[feeding_[col]] = 1 / of_cols_[col];
    }
    link_.first = fit_first(expected);
    link_.second = second_alone;
  }

  Link& link_;
  /// The fits without smoothing.
  const Fit first_;
  const Fit second_;
  std::vector<Index> feeding_;
  Values of_rows_;
  Values of_cols_;
  float row_doubt_;
  float col_doubt_;
};

}  // namespace

std::vector<InputFactors> factors_of_norm(const Pair& norm, Index place) {
  const Values stored = norm.stored.values.flattened();
  const Values original = norm.original.flattened();
  std::vector<InputFactors> found;
  for (const float added : {0.0F, 1.0F}) {
    const Values factors = (original + added) / (stored + added);
    const auto dead =
        (stored + added).abs() < kDeadNorm && (original + added).abs() < 100 * kDeadNorm;
    if ((dead || (factors.isFinite() && stored.isFinite())).all())
      found.push_back({dead.select(std::nanf(""), factors), place});
  }
  return found;
}

Matrix expected_of(const Pair& pair, const InputFactors& inputs) {
  return rotated(scaled(pair.original, {}, inputs.factors), pair.rotation);
}

InputFactors choose_inputs(const Pair& pair, std::span<const InputFactors> candidates) {
  const Matrix& matrix = pair.stored.values;
  const auto fits = [&](const InputFactors& inputs) {
    return inputs.factors.size() == matrix.cols;
  };
  if (std::ranges::none_of(candidates, fits)) return {};
  const Range rows{0, std::min(kSampleRows, matrix.rows)};
  const Index step = pair.rotation.outputs == 1 ? matrix.rows / rows.count : 1;
  const Table stored = matrix.sample(rows, step);
  const Table plain = pair.original.sample(rows, step);
  const auto cosine_and_distance = [&](const InputFactors& inputs) {
    Table expected = plain;
    if (pair.rotation != Rotation{}) {
      expected = expected_of(pair, inputs).sample(rows, step);
    } else if (inputs.factors.size() != 0) {
      expected.rowwise() *= inputs.factors.transpose();
    }
    const Values cosines =
        (stored * expected).rowwise().sum() /
        (stored.square().rowwise().sum().sqrt() * expected.square().rowwise().sum().sqrt());
    return std::pair(total(cosines.isFinite().select(cosines, 0)) / rows.count,
                     (stored - expected).square().sum());
  };
  InputFactors best;
  auto [best_cosine, best_distance] = cosine_and_distance(best);
  const Values by_sample = (stored * plain).colwise().sum() / plain.square().colwise().sum();
  for (InputFactors inputs : candidates | std::views::filter(fits)) {
    inputs.factors = inputs.factors.isNaN().select(bounded(by_sample), inputs.factors);
    const auto [cosine, distance] = cosine_and_distance(inputs);
    if (cosine > best_cosine + (distance < best_distance ? -kSameCosine : kSameCosine))
      std::tie(best, best_cosine, best_distance) = std::tie(inputs, cosine, distance);
  }
  return best;
}

bool feeds(std::string_view first_key, std::string_view second_key) {
  return std::ranges::any_of(kFeeds, [&](const auto& row) {
    return lists(row.first, projection_of(first_key)) &&
           lists(row.second, projection_of(second_key));
  });
}

Link link_of(Fit first, Fit second, Index heads) {
  std::vector<Index> feeding = feeding_rows(first.target.rows, second.target.cols, heads);
  Link link{std::move(first), std::move(second)};
  if (!feeding.empty() && !(link.first.holds() && link.second.holds()))
    Linker(link, std::move(feeding)).solve();
  return link;
}

Level level_of(const Values& factors) {
  const Values logarithms = factors.log();
  return {logarithms.mean(), (logarithms.minCoeff() + logarithms.maxCoeff()) / 2};
}

}  // namespace qc::compare
