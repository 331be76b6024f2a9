#include "references/ops/error_product.hpp"

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <functional>

#include "references/ops/instruction_set.hpp"

namespace qc {
namespace {

/// Covers every rounding of a term that is computed in float32: a few in its two operands, and
/// one for each addition within a stretch, which has at most two terms to a column.
constexpr double kUpward = 1 + 1.01 * (2 * kStretchCols + 16) * kUnitRoundoff;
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
SumError sum_error(Index nonzeros, const Numerics& numerics) {
  const auto roundings = static_cast<double>(nonzeros + 1);
  const double unit = kUnitRoundoff * (numerics.truncating_accumulator ? 2 : 1);
  // Truncation errors share a sign, so they add linearly.
  const double growth = numerics.truncating_accumulator ? roundings * roundings : roundings;
  return {1.01 * roundings * unit, growth * unit * unit / 3};
}

/// A row's terms: a weight's or an input's part in the worst error, and in the variance.
template <class Real>
struct Terms {
  Real* worst;
  Real* variance;
};

template <class Real, class Cell, class Rule>
void write_terms(const Cell* cells, Index count, Terms<Real>& terms, const Rule& rule) {
  vectorized([=] {
#pragma omp simd
    for (Index i = 0; i < count; ++i) rule(cells[i], terms.worst[i], terms.variance[i]);
  });
  terms = {terms.worst + count, terms.variance + count};
}

}  // namespace

ErrorProduct::ErrorProduct(const Estimates& x, Range rows, Index slice_width, DType dtype,
                           const Numerics& numerics)
    : x_(x),
      rows_(rows),
      stretches_(stretches_of(x.cols(), slice_width)),
      sum_errors_(ceil_div(x.cols(), slice_width), rows.count),
      shared_errors_(sum_errors_.rows()),
      worst_(sum_errors_.rows(), rows.count),
      variance_(sum_errors_.rows(), rows.count) {
  if (numerics.rounds_weights) weight_rounding_ = numerics.store(dtype);
  for (Index slice = 0; slice < sum_errors_.rows(); ++slice) {
    const Index first = slice * slice_width;
    bool exact = true;
    for (Index row = 0; row < rows.count; ++row) {
      Index nonzeros = 0;
      for (const Estimate& input :
           x.row(rows.first + row).subspan(first, std::min(slice_width, x.cols() - first))) {
        nonzeros += input.is_exactly_zero() ? 0 : 1;
        exact = exact && input.worst == 0 && input.variance == 0;
      }
      sum_errors_(slice, row) = sum_error(nonzeros, numerics);
    }
    const auto [least, most] = std::ranges::minmax(sum_errors_.row(slice), {}, &SumError::variance);
    if (weight_rounding_ && exact && most.variance <= kMostOverstatement * least.variance)
      shared_errors_[slice] = most;
  }
  if (!stays_in_range([&] { narrow_ = inputs_in<float>(); })) narrow_.reset();
}

void ErrorProduct::multiply(const Panel& panel) {
  if (narrow_ && stays_in_range([&] { multiply(*narrow_, panel); })) return;
  if (!wide_) wide_ = inputs_in<double>();
  multiply(*wide_, panel);
}

void ErrorProduct::estimate(const PanelSums& values, Index slice, Index row,
                            EstimateRun& result) const {
  vectorized([&result, value = values.at(slice, row), worst = worst_.at(slice, row),
              variance = variance_.at(slice, row), of_sum = sum_errors_(slice, row).variance] {
#pragma omp simd
    for (Index lane = 0; lane < kRunLength; ++lane) {
      result.value[lane] = value[lane];
      result.worst[lane] = kUpward * worst[lane];
      result.variance[lane] = kUpward * variance[lane] + of_sum * value[lane] * value[lane];
    }
  });
}

template <class Real>
ErrorProduct::Inputs<Real> ErrorProduct::inputs_in() const {
  Inputs<Real> inputs;
  for (const auto& [cols, slice] : stretches_) {
    const Index width = cols.count * (has_plain_terms(slice) && weight_rounding_ ? 2 : 1);
    inputs.worst.emplace_back(rows_.count, width);
    inputs.variance.emplace_back(rows_.count, width);
    for (Index row = 0; row < rows_.count; ++row) {
      const Estimate* cells = &x_(rows_.first + row, cols.first);
      Terms<Real> terms{inputs.worst.back().row(row), inputs.variance.back().row(row)};
      const auto plain = [sum = sum_errors_(slice, row)](const Estimate& a, Real& worst,
                                                         Real& variance) {
        worst = static_cast<Real>(a.worst + sum.relative * (std::abs(a.value) + a.worst));
        variance = static_cast<Real>(a.variance + sum.variance * a.value * a.value);
      };
      const auto for_rounded_weights = [](const Estimate& a, Real& worst, Real& variance) {
        worst = static_cast<Real>(std::abs(a.value) + a.worst);
        variance = static_cast<Real>(a.value * a.value);
      };
      if (has_plain_terms(slice)) write_terms(cells, cols.count, terms, plain);
      if (weight_rounding_) write_terms(cells, cols.count, terms, for_rounded_weights);
    }
  }
  return inputs;
}

template <class Real>
void ErrorProduct::multiply(const Inputs<Real>& inputs, const Panel& panel) {
  const AlignedRows<Real> worst_tile(kTileRows, 2 * kStretchCols);
  const AlignedRows<Real> variance_tile(kTileRows, 2 * kStretchCols);
  worst_.clear();
  variance_.clear();
  for (std::size_t i = 0; const auto& [cols, slice] : stretches_) {
    const SumError shared = shared_errors_[slice].value_or(SumError{});
    const auto plain = [](double weight, Real& worst, Real& variance) {
      const Real magnitude = std::abs(static_cast<Real>(weight));
      worst = magnitude;
      variance = magnitude * magnitude;
    };
    const auto rounded =
        [error_at = RoundingError<Real>(weight_rounding_.value_or(Rounding(DType::kF32))),
         relative = static_cast<Real>(shared.relative),
         of_sum = static_cast<Real>(shared.variance)](double weight, Real& worst, Real& variance) {
          const Real magnitude = std::abs(static_cast<Real>(weight));
          const Real error = error_at(magnitude);
          worst = error + relative * magnitude;
          variance = error * error * (Real{1} / 3) + of_sum * magnitude * magnitude;
        };
    for (Index first = 0; first < panel.outputs().count; first += kTileRows) {
      const StridedRows<double> tile = panel.tile(first, cols);
      for (Index row = 0; row < kTileRows; ++row) {
        Terms<Real> terms{worst_tile.row(row), variance_tile.row(row)};
        if (has_plain_terms(slice)) write_terms(tile.row(row), cols.count, terms, plain);
        if (weight_rounding_) write_terms(tile.row(row), cols.count, terms, rounded);
      }
      add_dot_products(inputs.worst[i], worst_tile, worst_.of_tile(slice, first));
      add_dot_products(inputs.variance[i], variance_tile, variance_.of_tile(slice, first));
    }
    ++i;
  }
}

}  // namespace qc
