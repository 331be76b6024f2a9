// The worst error of a dot product is itself a dot product, of terms that are never negative, and
// so is the variance. docs/judging.md has both.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "references/ops/fast/panel.hpp"

namespace qc {

/// What the additions of a float32 dot product cost, for each product that they add.
struct SumError {
  /// Times |a·w|, the worst error.
  double relative = 0;
  /// Times (a·w)², the variance. Times the squared result, what the running sum adds to that.
  double variance = 0;
  /// What the products lose if they are rounded to subnormals, whatever their size.
  Estimate underflow;
};

/// A batch of activations, and what the numerics make of it.
struct ErrorInputs {
  /// `all` must outlive this.
  ErrorInputs(const Estimates& all, Range batch, Index slice_width, DType dtype,
              const Numerics& numerics);

  std::span<const Estimate> at(Index row, Range cols) const {
    return x.row(rows.first + row).subspan(cols.first, cols.count);
  }

  const Estimates& x;
  Range rows;
  std::vector<Stretch> stretches;
  std::optional<Rounding> weight_rounding;
  /// Whether one float32 sum may run through all slices, and err by more than they do apart. A
  /// slice that is rounded to 16 bits errs by far more.
  bool runs_through;
  /// [slices, rows]
  Grid<SumError> sum_errors;
  /// For a slice whose inputs are exact and whose rows have about the same SumError, the greatest.
  /// It is then added to the weights' rounding errors, which halves the work.
  std::vector<std::optional<SumError>> shared_errors;
};

enum class ErrorTerm { kWorst, kVariance };

/// Covers every rounding of a term that is computed in float32: a few in its two operands, and
/// one for each addition within a stretch, which has at most two terms to a column.
inline constexpr double kUpward = 1 + 1.01 * (2 * kStretchCols + 16) * kUnitRoundoff;

/// One of the two dot products, with one panel after another. It is computed in float32, or in
/// float64 where that range is left.
template <ErrorTerm kTerm>
class TermProduct {
 public:
  explicit TermProduct(const ErrorInputs& inputs);

  /// The sums are still to be multiplied by kUpward.
  const PanelSums& times(const Panel& panel);

 private:
  /// The activations' side of the terms, for each stretch.
  template <class Real>
  using Factors = std::vector<AlignedRows<Real>>;

  template <class Real>
  Factors<Real> factors_in() const;
  template <class Real>
  void multiply(const Factors<Real>& factors, const Panel& panel);

  const ErrorInputs& inputs_;
  std::optional<Factors<float>> narrow_;
  std::optional<Factors<double>> wide_;
  PanelSums sums_;
};

}  // namespace qc
