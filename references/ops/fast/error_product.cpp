#include "references/ops/fast/error_product.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "references/ops/fast/instruction_set.hpp"

namespace qc {
namespace {

/// Of some inputs a, each with worst error e and variance V.
struct InputSums {
  /// Of each input's part in the standard deviation, and in the variance, for a weight of 1.
  double deviations = 0;
  double variances = 0;
  /// Of e² / V.
  double ratios = 0;
};

void add_inputs(InputRow inputs, double weight_variance, InputSums& sums) {
  vectorized([&sums, weight_variance, inputs] {
    const double* value = inputs.value;
    const double* worst = inputs.worst;
    const double* own_variance = inputs.variance;
    double deviations = 0;
    double variances = 0;
    double ratios = 0;
#pragma omp simd reduction(+ : deviations, variances, ratios)
    for (Index i = 0; i < inputs.cols; ++i) {
      const double variance = own_variance[i] + weight_variance * value[i] * value[i];
      deviations += std::sqrt(variance);
      variances += variance;
      ratios += worst[i] * worst[i] / (own_variance[i] + (worst[i] == 0 ? 1 : 0));
    }
    sums = {sums.deviations + deviations, sums.variances + variances, ratios};
  });
}

/// With γ for SumError::relative, a term's worst error is (e + γ(|a| + e))|w| + (|a| + e)r. No
/// weight is off by more than itself, and |w| < 2^(p+1) r, so that is at most (2 + γ)e|w| + κ|a|r
/// with κ = 1 + 2^(p+1) γ. Its variance is at least Vw² + a²r²/3. By Cauchy and Schwarz, the
/// square of the first's sum is at most Σ((2 + γ)² e²/V + 3κ²) times the second's sum.
std::optional<Grid<double>> worst_over_variance(const ErrorInputs& inputs) {
  if (!inputs.weight_rounding || inputs.cols < kDenseTerms) return std::nullopt;
  const double relative_step = power_of_two(-inputs.weight_rounding->precision);
  Grid<double> factors(inputs.sum_errors.rows(), inputs.rows);
  for (Index row = 0; row < factors.cols(); ++row) {
    InputSums sums;
    for (const auto& [cols, slice] : inputs.stretches) {
      add_inputs(inputs.x[row].part(cols), relative_step * relative_step / 6, sums);
      const double gamma = inputs.sum_errors(slice, row).relative;
      const double kappa = 1 + 2 * gamma / relative_step;
      factors(slice, row) += (2 + gamma) * (2 + gamma) * sums.ratios +
                             3 * kappa * kappa * static_cast<double>(cols.count);
      // In float32 the additions outweigh the weights' rounding, and κ overstates them.
      if (kappa > 2 || !std::isfinite(factors(slice, row))) return std::nullopt;
    }
    if (!(sums.deviations * sums.deviations / sums.variances >= kDenseTerms)) return std::nullopt;
  }
  return factors;
}

}  // namespace

ErrorProduct::ErrorProduct(ErrorInputs inputs)
    : inputs_(std::move(inputs)),
      worst_over_variance_(worst_over_variance(inputs_)),
      variance_product_(inputs_) {}

void ErrorProduct::multiply(const Panel& panel, ValueProduct& values) {
  const auto begin_worst = [&] {
    if (!worst_product_) worst_product_.emplace(inputs_);
    worst_product_->clear();
    worst_ = &worst_product_->sums();
  };
  worst_ = nullptr;
  if (!worst_over_variance_) begin_worst();
  variance_product_.clear();
  Density density;
  const auto add = [&](const Tile& tile) {
    variance_product_.add(tile, worst_ == nullptr ? &density : nullptr);
    if (worst_ != nullptr) worst_product_->add(tile);
  };
  bool in_range = stays_in_range([&] { values_ = &values.times(panel, std::ref(add)); });
  if (worst_ == nullptr && !density.is_dense(panel.outputs().count)) {
    begin_worst();
    in_range &= stays_in_range([&] {
      panel.for_each_tile(inputs_.stretches, Panel::Form::kCodedIfFourBits,
                          [&](const Tile& tile) { worst_product_->add(tile); });
    });
  }
  if (in_range) return;
  variance_product_.redo_in_float64(panel);
  if (worst_ != nullptr) worst_product_->redo_in_float64(panel);
}

void ErrorProduct::estimate(Index row, std::span<EstimateRun> slices) const {
  vectorized([&] {
    for (Index slice = 0; EstimateRun& result : slices) {
      const double* value = values_->at(slice, row);
      const double* variance = variance_product_.sums().at(slice, row);
      const double factor = worst_ != nullptr ? 0 : (*worst_over_variance_)(slice, row);
      const SumError error = inputs_.sum_errors(slice, row);
#pragma omp simd
      for (Index lane = 0; lane < kRunLength; ++lane) {
        const double of_terms = kUpward * variance[lane];
        const Estimate sum{value[lane], root_or_more(factor * of_terms),
                           of_terms + error.variance * value[lane] * value[lane]};
        result.set(lane, {sum.value, sum.worst + error.underflow.worst,
                          sum.variance + error.underflow.variance});
      }
      if (worst_ != nullptr) {
        const double* worst = worst_->at(slice, row);
#pragma omp simd
        for (Index lane = 0; lane < kRunLength; ++lane)
          result.worst[lane] = kUpward * worst[lane] + error.underflow.worst;
      }
      ++slice;
    }
  });
  if (!inputs_.runs_through) return;
  // The running sum then grows to the size of the whole result. The first slice bears that.
  for (Index lane = 0; lane < kRunLength; ++lane) {
    double whole = 0;
    for (const EstimateRun& slice : slices) whole += slice.value[lane];
    slices.front().variance[lane] += inputs_.sum_errors(0, row).variance * whole * whole;
  }
}

}  // namespace qc
