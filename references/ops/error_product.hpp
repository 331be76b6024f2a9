// The error of a dot product is itself a few dot products, of terms that are never negative.
#pragma once

#include <optional>
#include <vector>

#include "references/ops/panel.hpp"

namespace qc {

/// What the additions of a float32 dot product cost, for each product that they add.
struct SumError {
  /// Times |a·w|, the worst error.
  double relative = 0;
  /// Times (a·w)², the variance. Times the squared result, what the running sum adds to that.
  double variance = 0;
};

/// The worst errors and the variances of a batch of activations times one panel after another.
/// They are computed in float32 and rounded upward, or in float64 where float32's range is left.
class ErrorProduct {
 public:
  /// `x` must outlive this.
  ErrorProduct(const Estimates& x, Range rows, Index slice_width, DType dtype,
               const Numerics& numerics);

  void multiply(const Panel& panel);
  /// For one row of the batch and one slice, after multiply(): the values with their errors.
  void estimate(const PanelSums& values, Index slice, Index row, EstimateRun& result) const;

 private:
  /// What the weights' terms are multiplied by, for each stretch.
  template <class Real>
  struct Inputs {
    std::vector<AlignedRows<Real>> worst;
    std::vector<AlignedRows<Real>> variance;
  };

  /// Whether a slice has terms in |w| and w², beside those in r(w).
  bool has_plain_terms(Index slice) const { return !shared_errors_[slice]; }
  template <class Real>
  Inputs<Real> inputs_in() const;
  template <class Real>
  void multiply(const Inputs<Real>& inputs, const Panel& panel);

  const Estimates& x_;
  Range rows_;
  std::vector<Stretch> stretches_;
  std::optional<Rounding> weight_rounding_;
  /// [slices, rows]
  Grid<SumError> sum_errors_;
  /// For a slice whose inputs are exact and whose rows have about the same SumError, the greatest.
  /// It is then added to the weights' rounding errors, which halves the work.
  std::vector<std::optional<SumError>> shared_errors_;

  std::optional<Inputs<float>> narrow_;
  std::optional<Inputs<double>> wide_;
  PanelSums worst_;
  PanelSums variance_;
};

}  // namespace qc
