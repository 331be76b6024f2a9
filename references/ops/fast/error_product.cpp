#include "references/ops/fast/error_product.hpp"

#include <cmath>
#include <utility>

#include "references/ops/fast/instruction_set.hpp"

namespace qc {
namespace {

/// The terms of like size from which on a sum is dense. The worst case of that many equal terms is
/// 28 standard deviations.
constexpr Index kDenseTerms = 256;

/// Of some inputs a, each with worst error e and variance V.
struct InputSums {
  /// Of each input's part in the standard deviation, and in the variance, for a weight of 1.
  double deviations = 0;
  double variances = 0;
  /// Of e² / V.
  double ratios = 0;
};

void add_inputs(std::span<const Estimate> inputs, double weight_variance, InputSums& sums) {
  vectorized([&sums, weight_variance, cells = inputs.data(), count = std::ssize(inputs)] {
    double deviations = 0;
    double variances = 0;
    double ratios = 0;
#pragma omp simd reduction(+ : deviations, variances, ratios)
    for (Index i = 0; i < count; ++i) {
      const double variance = cells[i].variance + weight_variance * cells[i].value * cells[i].value;
      deviations += std::sqrt(variance);
      variances += variance;
      ratios += cells[i].worst == 0 ? 0 : cells[i].worst * cells[i].worst / cells[i].variance;
    }
    sums = {sums.deviations + deviations, sums.variances + variances, ratios};
  });
}

/// With γ for SumError::relative, a term's worst error is (e + γ(|a| + e))|w| + (|a| + e)r. No
/// weight is off by more than itself, and |w| < 2^(p+1) r, so that is at most (2 + γ)e|w| + κ|a|r
/// with κ = 1 + 2^(p+1) γ. Its variance is at least Vw² + a²r²/3. By Cauchy and Schwarz, the
/// square of the first's sum is at most Σ((2 + γ)² e²/V + 3κ²) times the second's sum.
std::optional<Grid<double>> worst_over_variance(const ErrorInputs& inputs) {
  if (!inputs.weight_rounding || inputs.x.cols() < kDenseTerms) return std::nullopt;
  const double relative_step = power_of_two(-inputs.weight_rounding->precision);
  Grid<double> factors(inputs.sum_errors.rows(), inputs.rows.count);
  for (Index row = 0; row < factors.cols(); ++row) {
    InputSums sums;
    for (const auto& [cols, slice] : inputs.stretches) {
      add_inputs(inputs.at(row, cols), relative_step * relative_step / 6, sums);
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

/// Every eighth weight stands for the rest.
bool is_dense(const Panel& panel, Index cols) {
  constexpr Index kStep = 8;
  for (Index row = 0; row < panel.outputs().count; ++row) {
    const double* weights = panel.tile(row, {0, cols}).first;
    Index nonzeros = 0;
    for (Index col = 0; col < cols && nonzeros < kDenseTerms; col += kStep)
      nonzeros += weights[col] != 0 ? kStep : 0;
    if (nonzeros < kDenseTerms) return false;
  }
  return true;
}

}  // namespace

ErrorProduct::ErrorProduct(ErrorInputs inputs)
    : inputs_(std::move(inputs)),
      worst_over_variance_(worst_over_variance(inputs_)),
      variance_product_(inputs_) {}

void ErrorProduct::multiply(const Panel& panel) {
  variance_ = &variance_product_.times(panel);
  worst_ = nullptr;
  if (worst_over_variance_ && is_dense(panel, inputs_.x.cols())) return;
  if (!worst_product_) worst_product_.emplace(inputs_);
  worst_ = &worst_product_->times(panel);
}

void ErrorProduct::estimate(const PanelSums& values, Index slice, Index row,
                            EstimateRun& result) const {
  const double* value = values.at(slice, row);
  const double* variance = variance_->at(slice, row);
  const double* worst = worst_ != nullptr ? worst_->at(slice, row) : nullptr;
  const double factor = worst_ != nullptr ? 0 : (*worst_over_variance_)(slice, row);
  const double of_sum = inputs_.sum_errors(slice, row).variance;
  const Estimate underflow = inputs_.sum_errors(slice, row).underflow;
  vectorized([=, &result] {
#pragma omp simd
    for (Index lane = 0; lane < kRunLength; ++lane) {
      const double of_terms = kUpward * variance[lane];
      result.set(lane, {value[lane], root_or_more(factor * of_terms),
                        of_terms + of_sum * value[lane] * value[lane]});
    }
    if (worst == nullptr) return;
#pragma omp simd
    for (Index lane = 0; lane < kRunLength; ++lane) result.worst[lane] = kUpward * worst[lane];
  });
  if (underflow.worst > 0) {
    for (Index lane = 0; lane < kRunLength; ++lane) result.set(lane, result.at(lane) + underflow);
  }
  if (!inputs_.runs_through || slice != 0) return;
  // The running sum then grows to the size of the whole result. The first slice bears that.
  for (Index lane = 0; lane < kRunLength; ++lane) {
    double whole = 0;
    for (Index each = 0; each < inputs_.sum_errors.rows(); ++each)
      whole += values.at(each, row)[lane];
    result.variance[lane] += of_sum * whole * whole;
  }
}

}  // namespace qc
