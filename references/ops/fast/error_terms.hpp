// The worst error of a dot product is itself a dot product, of terms that are never negative, and
// so is the variance. docs/judging.md has both.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "references/ops/fast/input_rows.hpp"
#include "references/ops/fast/weight_terms.hpp"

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
  ErrorInputs(Batch batch, Index slice_width, DType dtype, const Numerics& numerics);

  Batch x;
  Index rows;
  Index cols;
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

/// Covers every rounding of a term that is computed in float32: a few in its two operands, and
/// one for each addition within a stretch, which has at most two terms to a column.
inline constexpr double kUpward = 1 + 1.01 * (2 * kStretchCols + 16) * kUnitRoundoff;

/// Whether `work` has neither overflowed nor underflowed, so that all its errors are relative.
bool stays_in_range(const std::function<void()>& work);

/// The terms of like size from which on a sum is dense. The worst case of that many equal terms is
/// 28 standard deviations.
inline constexpr Index kDenseTerms = 256;

/// Counts the nonzero weights in each row of a panel, by their terms, until it is dense.
class Density {
 public:
  template <class Real>
  void add(const Tile& tile, const StridedRows<Real>& terms);
  bool is_dense(Index rows) const;

 private:
  std::array<Index, kPanelRows> nonzeros_{};
};

/// One of the two dot products, with one panel after another. It is computed in float32, or in
/// float64 where that range is left.
template <ErrorTerm kTerm>
class TermProduct {
 public:
  explicit TermProduct(const ErrorInputs& inputs);

  /// Begins a panel. Its tiles are then added, and it is redone if that has left the range.
  void clear() { sums_.clear(); }
  void add(const Tile& tile, Density* density = nullptr);
  void redo_in_float64(const Panel& panel);

  /// They are still to be multiplied by kUpward.
  const PanelSums& sums() const { return sums_; }

 private:
  template <class Real>
  struct Operands {
    /// The activations' side of the terms, for each stretch.
    std::vector<AlignedRows<Real>> factors;
    /// The weights' side, for the tile at hand.
    AlignedRows<Real> terms{kTileRows, 2 * kStretchCols};
  };

  template <class Real>
  Operands<Real> operands_in() const;
  template <class Real>
  void multiply(const Operands<Real>& operands, const Tile& tile, Density* density = nullptr);

  const ErrorInputs& inputs_;
  std::optional<Operands<float>> narrow_;
  std::optional<Operands<double>> wide_;
  PanelSums sums_;
};

}  // namespace qc
