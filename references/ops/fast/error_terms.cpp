#include "references/ops/fast/error_terms.hpp"

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <utility>

#include "references/ops/fast/instruction_set.hpp"

namespace qc {
namespace {

/// Rows share a SumError if none is overstated by more than this.
constexpr double kMostOverstatement = 1.02;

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

/// How many inputs are not exactly zero, and whether any is inexact.
std::pair<Index, bool> tally(InputRow inputs) {
  double nonzeros = 0;
  double errors = 0;
  vectorized([&] {
    const double* value = inputs.value;
    const double* worst = inputs.worst;
    const double* variance = inputs.variance;
    const Index cols = inputs.cols;
    double counted = 0;
    double summed = 0;
#pragma omp simd reduction(+ : counted, summed)
    for (Index i = 0; i < cols; ++i) {
      counted += std::abs(value[i]) + worst[i] == 0 ? 0.0 : 1.0;
      summed += worst[i] + variance[i];
    }
    nonzeros = counted;
    errors = summed;
  });
  return {static_cast<Index>(nonzeros), errors != 0};
}

/// Writes rule(input) for each input, and pads that.
template <class Real, class Rule>
void write_factors(InputRow inputs, Real* factors, const Rule& rule) {
  vectorized([=] {
    // Copies stay in registers.
    const Rule local = rule;
    const double* value = inputs.value;
    const double* worst = inputs.worst;
    const double* variance = inputs.variance;
    const Index cols = inputs.cols;
#pragma omp simd
    for (Index i = 0; i < cols; ++i)
      factors[i] = static_cast<Real>(local(value[i], worst[i], variance[i]));
  });
  std::fill(factors + inputs.cols, factors + padded(inputs.cols), Real{0});
}

}  // namespace

bool stays_in_range(const std::function<void()>& work) {
  constexpr int kOutOfRange = FE_OVERFLOW | FE_UNDERFLOW;
  if (std::fetestexcept(kOutOfRange) != 0) std::feclearexcept(kOutOfRange);
  work();
  return std::fetestexcept(kOutOfRange) == 0;
}

ErrorInputs::ErrorInputs(Batch batch, Index slice_width, DType dtype, const Numerics& numerics)
    : x(std::move(batch)),
      rows(std::ssize(x)),
      cols(x.front().cols),
      stretches(stretches_of(cols, slice_width)),
      runs_through(dtype == DType::kF32 && cols > slice_width),
      sum_errors(ceil_div(cols, slice_width), rows),
      shared_errors(sum_errors.rows()) {
  if (numerics.rounds_weights) weight_rounding = numerics.store(dtype);
  Grid<Index> nonzeros(sum_errors.rows(), rows);
  std::vector<Index> nonzeros_of_row(rows);
  std::vector<bool> exact(sum_errors.rows(), true);
  for (Index slice = 0; slice < sum_errors.rows(); ++slice) {
    const Index first = slice * slice_width;
    for (Index row = 0; row < rows; ++row) {
      const auto [count, has_error] =
          tally(x[row].part({first, std::min(slice_width, cols - first)}));
      nonzeros(slice, row) = count;
      nonzeros_of_row[row] += count;
      if (has_error) exact[slice] = false;
    }
  }
  for (Index slice = 0; slice < sum_errors.rows(); ++slice) {
    for (Index row = 0; row < rows; ++row) {
      sum_errors(slice, row) =
          sum_error(runs_through ? nonzeros_of_row[row] : nonzeros(slice, row), dtype, numerics);
    }
    const auto [least, most] = std::ranges::minmax(sum_errors.row(slice), {}, &SumError::variance);
    if (weight_rounding && exact[slice] && most.variance <= kMostOverstatement * least.variance)
      shared_errors[slice] = most;
  }
}

template <class Real>
void Density::add(const Tile& tile, const StridedRows<Real>& terms) {
  const std::span<Index> counts = std::span(nonzeros_).subspan(tile.first_row, kTileRows);
  if (std::ranges::min(counts) < kDenseTerms)
    count_nonzeros(terms.part({0, kTileRows}, {0, tile.stretch.cols.count}), counts);
}

bool Density::is_dense(Index rows) const {
  return std::ranges::min(std::span(nonzeros_).first(rows)) >= kDenseTerms;
}

template <ErrorTerm kTerm>
TermProduct<kTerm>::TermProduct(const ErrorInputs& inputs)
    : inputs_(inputs), sums_(inputs.sum_errors.rows(), inputs.rows) {
  if (stays_in_range([&] { narrow_ = operands_in<float>(); })) return;
  narrow_.reset();
  wide_ = operands_in<double>();
}

template <ErrorTerm kTerm>
void TermProduct<kTerm>::add(const Tile& tile, Density* density) {
  if (narrow_) {
    multiply(*narrow_, tile, density);
  } else {
    multiply(*wide_, tile, density);
  }
}

template <ErrorTerm kTerm>
void TermProduct<kTerm>::redo_in_float64(const Panel& panel) {
  if (!narrow_) return;
  if (!wide_) wide_ = operands_in<double>();
  clear();
  panel.for_each_tile(inputs_.stretches, Panel::Form::kCodedIfFourBits,
                      [&](const Tile& tile) { multiply(*wide_, tile); });
}

// A stretch has terms in the weights, unless its SumError is shared, and after them terms in the
// weights' rounding errors, if they have any.

template <ErrorTerm kTerm>
template <class Real>
auto TermProduct<kTerm>::operands_in() const -> Operands<Real> {
  Operands<Real> operands;
  for (const auto& [cols, slice] : inputs_.stretches) {
    const bool shared = inputs_.shared_errors[slice].has_value();
    const Index first_rounding = shared ? 0 : padded(cols.count);
    const AlignedRows<Real>& factors = operands.factors.emplace_back(
        inputs_.rows, first_rounding + (inputs_.weight_rounding ? padded(cols.count) : 0));
    for (Index row = 0; row < inputs_.rows; ++row) {
      const SumError sum = inputs_.sum_errors(slice, row);
      const auto of_weight = [sum](double a, double worst, double variance) {
        return kTerm == ErrorTerm::kWorst ? worst + sum.relative * (std::abs(a) + worst)
                                          : variance + sum.variance * a * a;
      };
      const auto of_rounding = [](double a, double worst, double /*variance*/) {
        return kTerm == ErrorTerm::kWorst ? std::abs(a) + worst : a * a;
      };
      if (!shared) write_factors(inputs_.x[row].part(cols), factors.row(row), of_weight);
      if (inputs_.weight_rounding)
        write_factors(inputs_.x[row].part(cols), factors.row(row) + first_rounding, of_rounding);
    }
  }
  return operands;
}

template <ErrorTerm kTerm>
template <class Real>
void TermProduct<kTerm>::multiply(const Operands<Real>& operands, const Tile& tile,
                                  Density* density) {
  const AlignedRows<Real>& factors = operands.factors[tile.number];
  const StridedRows<Real> terms = operands.terms.part({0, kTileRows}, {0, factors.cols});
  const std::optional<SumError>& shared = inputs_.shared_errors[tile.stretch.slice];
  if (!shared) write_terms({kTerm, 1}, tile.weights, terms);
  if (inputs_.weight_rounding) {
    const SumError sum = shared.value_or(SumError{});
    const Index cols = padded(tile.stretch.cols.count);
    write_terms(
        {kTerm, kTerm == ErrorTerm::kWorst ? sum.relative : sum.variance, inputs_.weight_rounding},
        tile.weights, terms.part({0, kTileRows}, {terms.cols - cols, cols}));
  }
  if (density != nullptr) density->add(tile, terms);
  add_dot_products(factors, terms, sums_.of(tile));
}

template class TermProduct<ErrorTerm::kWorst>;
template class TermProduct<ErrorTerm::kVariance>;

}  // namespace qc
