#include "references/ops/fast/error_terms.hpp"

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>

#include "references/ops/fast/instruction_set.hpp"

namespace qc {
namespace {

/// Rows share a SumError if none is overstated by more than this.
constexpr double kMostOverstatement = 1.02;

/// Whether `work` has neither overflowed nor underflowed, so that all its errors are relative.
[[gnu::noinline]] bool stays_in_range(const std::function<void()>& work) {
  constexpr int kOutOfRange = FE_OVERFLOW | FE_UNDERFLOW;
  if (std::fetestexcept(kOutOfRange) != 0) std::feclearexcept(kOutOfRange);
  work();
  return std::fetestexcept(kOutOfRange) == 0;
}

/// Adding an exact zero rounds nothing. One more rounding applies the scale.
SumError sum_error(Index nonzeros, DType dtype, const Numerics& numerics) {
  const auto roundings = static_cast<double>(nonzeros + 1);
  const double unit = numerics.accumulator().error_at(1);
  // Truncation errors share a sign, so they add linearly.
  const double growth = numerics.truncating_accumulator ? roundings * roundings : roundings;
  SumError error{1.01 * roundings * unit, growth * unit * unit / 3};
  if (numerics.rounds_products) {
    // Three roundings: of the code's value, of the scale, and of the product.
    const Rounding store = numerics.store(dtype);
    const double narrow_unit = store.error_at(1);
    error.relative += 1.01 * 3 * narrow_unit;
    error.variance += narrow_unit * narrow_unit;
    const double least = store.error_at(power_of_two(store.min_exponent));
    const auto products = static_cast<double>(nonzeros);
    error.underflow = {0, products * least, products * least * least / 3};
  }
  return error;
}

/// What rounding a weight adds to the variance, for an input of 1.
///
/// Equal weights round alike, so a row with few values does not average out to the variance of a
/// uniform error. A weight therefore counts with its own error where that is greater.
template <class Real>
class WeightVariance {
 public:
  explicit WeightVariance(const Rounding& rounding)
      : error_at_(rounding), truncates_(rounding.truncates ? 1 : 0) {
    constexpr int kDigits = std::numeric_limits<Real>::digits;
    if (rounding.precision + 1 < std::numeric_limits<float>::digits)
      to_coarse_ = static_cast<Real>(power_of_two(rounding.truncates ? kDigits - 1 : kDigits));
  }

  Real operator()(Real weight) const {
    const Real size = std::abs(weight);
    const Real most = error_at_(size);
    // A number of this size is a whole number of steps, so the sum rounds the weight.
    const Real coarse = most * to_coarse_;
    const Real excess = size - ((size + coarse) - coarse);
    const Real own = std::abs(excess + (excess < 0 ? truncates_ : 0) * most);
    const Real deviation = std::max(own, most * std::numbers::inv_sqrt3_v<Real>);
    return deviation * deviation;
  }

 private:
  RoundingError<Real> error_at_;
  /// 0 or 1, since a branch would keep the loop from being vectorized.
  Real truncates_;
  /// 0 for float32, which is what a weight is rounded from.
  Real to_coarse_ = 0;
};

/// Writes rule(cell) for each cell, and returns the end of what it wrote.
template <class Real, class Cell, class Rule>
Real* write_terms(const Cell* cells, Index count, Real* terms, const Rule& rule) {
  vectorized([=] {
    // A copy stays in registers. GCC does not vectorize a loop that loads under a condition.
    const Rule local = rule;
#pragma omp simd
    for (Index i = 0; i < count; ++i) terms[i] = static_cast<Real>(local(cells[i]));
  });
  return terms + count;
}

}  // namespace

ErrorInputs::ErrorInputs(const Estimates& all, Range batch, Index slice_width, DType dtype,
                         const Numerics& numerics)
    : x(all),
      rows(batch),
      stretches(stretches_of(x.cols(), slice_width)),
      runs_through(dtype == DType::kF32 && x.cols() > slice_width),
      sum_errors(ceil_div(x.cols(), slice_width), rows.count),
      shared_errors(sum_errors.rows()) {
  if (numerics.rounds_weights) weight_rounding = numerics.store(dtype);
  Grid<Index> nonzeros(sum_errors.rows(), rows.count);
  std::vector<Index> nonzeros_of_row(rows.count);
  std::vector<bool> exact(sum_errors.rows(), true);
  for (Index slice = 0; slice < sum_errors.rows(); ++slice) {
    const Index first = slice * slice_width;
    for (Index row = 0; row < rows.count; ++row) {
      Index count = 0;
      bool has_error = false;
      for (const Estimate& input : at(row, {first, std::min(slice_width, x.cols() - first)})) {
        count += input.is_exactly_zero() ? 0 : 1;
        has_error = has_error || input.worst + input.variance != 0;
      }
      nonzeros(slice, row) = count;
      nonzeros_of_row[row] += count;
      if (has_error) exact[slice] = false;
    }
  }
  for (Index slice = 0; slice < sum_errors.rows(); ++slice) {
    for (Index row = 0; row < rows.count; ++row) {
      sum_errors(slice, row) =
          sum_error(runs_through ? nonzeros_of_row[row] : nonzeros(slice, row), dtype, numerics);
    }
    const auto [least, most] = std::ranges::minmax(sum_errors.row(slice), {}, &SumError::variance);
    if (weight_rounding && exact[slice] && most.variance <= kMostOverstatement * least.variance)
      shared_errors[slice] = most;
  }
}

template <ErrorTerm kTerm>
TermProduct<kTerm>::TermProduct(const ErrorInputs& inputs)
    : inputs_(inputs), sums_(inputs.sum_errors.rows(), inputs.rows.count) {
  if (!stays_in_range([&] { narrow_ = factors_in<float>(); })) narrow_.reset();
}

template <ErrorTerm kTerm>
const PanelSums& TermProduct<kTerm>::times(const Panel& panel) {
  if (narrow_ && stays_in_range([&] { multiply(*narrow_, panel); })) return sums_;
  if (!wide_) wide_ = factors_in<double>();
  multiply(*wide_, panel);
  return sums_;
}

// A stretch has terms in the weights, unless its SumError is shared, and after them terms in the
// weights' rounding errors, if they have any.

template <ErrorTerm kTerm>
template <class Real>
auto TermProduct<kTerm>::factors_in() const -> Factors<Real> {
  Factors<Real> factors;
  for (const auto& [cols, slice] : inputs_.stretches) {
    const bool shared = inputs_.shared_errors[slice].has_value();
    factors.emplace_back(inputs_.rows.count,
                         cols.count * (inputs_.weight_rounding && !shared ? 2 : 1));
    for (Index row = 0; row < inputs_.rows.count; ++row) {
      const auto of_weight = [sum = inputs_.sum_errors(slice, row)](const Estimate& a) {
        return kTerm == ErrorTerm::kWorst ? a.worst + sum.relative * (std::abs(a.value) + a.worst)
                                          : a.variance + sum.variance * a.value * a.value;
      };
      const auto of_rounding = [](const Estimate& a) {
        return kTerm == ErrorTerm::kWorst ? std::abs(a.value) + a.worst : a.value * a.value;
      };
      const Estimate* cells = inputs_.at(row, cols).data();
      Real* terms = factors.back().row(row);
      if (!shared) terms = write_terms(cells, cols.count, terms, of_weight);
      if (inputs_.weight_rounding) write_terms(cells, cols.count, terms, of_rounding);
    }
  }
  return factors;
}

template <ErrorTerm kTerm>
template <class Real>
void TermProduct<kTerm>::multiply(const Factors<Real>& factors, const Panel& panel) {
  const auto size_of_term = [](Real value) {
    return kTerm == ErrorTerm::kWorst ? std::abs(value) : value * value;
  };
  const auto of_weight = [=](double weight) { return size_of_term(static_cast<Real>(weight)); };
  const Rounding rounding = inputs_.weight_rounding.value_or(Rounding(DType::kF32));
  const RoundingError<Real> error_at(rounding);
  const WeightVariance<Real> variance_of(rounding);
  const AlignedRows<Real> tile(kTileRows, 2 * kStretchCols);
  sums_.clear();
  for (std::size_t i = 0; const auto& [cols, slice] : inputs_.stretches) {
    const std::optional<SumError>& shared = inputs_.shared_errors[slice];
    const SumError sum = shared.value_or(SumError{});
    const auto share = static_cast<Real>(kTerm == ErrorTerm::kWorst ? sum.relative : sum.variance);
    const auto of_rounding = [=](double weight) {
      const auto value = static_cast<Real>(weight);
      return (kTerm == ErrorTerm::kWorst ? error_at(value) : variance_of(value)) +
             share * size_of_term(value);
    };
    for (Index first = 0; first < panel.outputs().count; first += kTileRows) {
      for (Index row = 0; row < kTileRows; ++row) {
        const double* weights = panel.tile(first, cols).row(row);
        Real* terms = tile.row(row);
        if (!shared) terms = write_terms(weights, cols.count, terms, of_weight);
        if (inputs_.weight_rounding) write_terms(weights, cols.count, terms, of_rounding);
      }
      add_dot_products(factors[i], tile, sums_.of_tile(slice, first));
    }
    ++i;
  }
}

template class TermProduct<ErrorTerm::kWorst>;
template class TermProduct<ErrorTerm::kVariance>;

}  // namespace qc
