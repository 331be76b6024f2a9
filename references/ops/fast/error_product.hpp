#pragma once

#include <optional>

#include "references/ops/fast/error_terms.hpp"
#include "references/ops/fast/value_product.hpp"

namespace qc {

/// The errors of a batch of activations times one panel after another.
///
/// Where hundreds of rounded weights meet in each output, the worst case is so far above six
/// standard deviations that it does not decide the bound. It is then not summed, but bounded by a
/// multiple of the standard deviation, which halves the work.
class ErrorProduct {
 public:
  explicit ErrorProduct(ErrorInputs inputs);
  ErrorProduct(const ErrorProduct&) = delete;
  ErrorProduct& operator=(const ErrorProduct&) = delete;

  /// Multiplies the values too, in the same pass over the panel.
  void multiply(const Panel& panel, ValueProduct& values);
  /// For one row of the batch, after multiply(): each slice's values with their errors.
  void estimate(Index row, std::span<EstimateRun> slices) const;

 private:
  ErrorInputs inputs_;
  /// [slices, rows]: the worst error squared is at most this times the variance. Absent unless
  /// every row is dense.
  std::optional<Grid<double>> worst_over_variance_;
  TermProduct<ErrorTerm::kVariance> variance_product_;
  std::optional<TermProduct<ErrorTerm::kWorst>> worst_product_;
  const PanelSums* values_ = nullptr;
  /// Null if it was not summed.
  const PanelSums* worst_ = nullptr;
};

}  // namespace qc
