// The product of gemm.hpp in pieces, for an operation that uses each while it is still in cache.
#pragma once

#include <functional>
#include <span>

#include "references/ops/estimate_run.hpp"
#include "references/ops/gemm.hpp"

namespace qc {

/// Takes the slices of up to kRunLength neighbouring elements of a product.
using UseRun = std::function<void(Index row, Range cols, std::span<const EstimateRun> slices)>;

/// gemm_slices, for one of batches_of(x.rows()) and some columns of the result, on this thread.
void for_each_run(const Estimates& x, Range batch, const WeightBlock& weights, Range outputs,
                  DType dtype, const Numerics& numerics, const UseRun& use);

EstimateRun sum_of_slices(std::span<const EstimateRun> slices, DType dtype,
                          const Numerics& numerics, bool stored);

/// x · weightsᵀ in float64, with no bound.
Grid<double> gemm_values(const Grid<double>& x, const WeightBlock& weights);

}  // namespace qc
