// The product of linear.hpp in pieces, for an operation that uses each while it is still in cache.
#pragma once

#include <functional>
#include <span>

#include "references/bounds/estimate_run.hpp"
#include "references/ops/fast/error_product.hpp"
#include "references/ops/linear.hpp"

namespace qc {

/// Takes up to kRunLength neighbouring elements of a product, as terms that are still to be added:
/// each slice of K that the numerics allow, as it stands in the float32 accumulator, and then the
/// bias if there is one.
using UseRun = std::function<void(Index row, Range cols, std::span<const EstimateRun> terms)>;

/// What a product works out from a batch of activations alone. Projections with the same type and
/// preset may use it one after another.
struct PreparedBatch {
  PreparedBatch(Batch batch, DType dtype, const Numerics& numerics);

  Batch x;
  Index slice_width;
  ValueProduct values;
  ErrorProduct errors;
};

/// x · weightsᵀ + bias, as an implementation with these numerics computes it.
struct Projection {
  /// For some columns of the result, on this thread.
  void for_each_run(PreparedBatch& batch, Range outputs, const UseRun& use) const;
  /// All of the result, summed by sum_of_terms().
  Estimates of(const Estimates& x, bool stored) const;

  WeightBlock weights;
  DType dtype;
  Numerics numerics;
  /// One for each row of the whole matrix, or none.
  std::span<const double> bias;
};

/// It is rounded to `dtype` if `stored`, or if K may be split.
EstimateRun sum_of_terms(std::span<const EstimateRun> terms, DType dtype, const Numerics& numerics,
                         bool stored);

/// x · weightsᵀ in float64, with no bound.
Grid<double> gemm_values(const Grid<double>& x, const WeightBlock& weights);
/// The same for one batch, on this thread. `use` takes neighbouring elements of a row.
void for_each_run(
    ValueProduct& x, const WeightBlock& weights,
    const std::function<void(Index row, Index first_col, std::span<const double>)>& use);

}  // namespace qc
