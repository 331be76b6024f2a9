#include "references/ops/gemm.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "references/ops/error_product.hpp"
#include "references/ops/gemm_runs.hpp"
#include "references/ops/offset_form.hpp"
#include "references/ops/parallel.hpp"

namespace qc {
namespace {

Index slice_width(Index cols, const Numerics& numerics) {
  return numerics.splits_k ? numerics.k_slice : std::max<Index>(cols, 1);
}

WeightBlock some_outputs(const WeightBlock& weights, Range outputs) {
  return {*weights.matrix, {weights.rows.first + outputs.first, outputs.count}, weights.cols};
}

void for_each_part(Index x_rows, const WeightBlock& weights,
                   const std::function<void(Range batch, Range outputs)>& task) {
  const std::vector<Range> batches = batches_of(x_rows);
  in_parallel({.items = std::ssize(batches),
               .cols = weights.rows.count,
               .unit = kPanelRows,
               .cost = cost_of_product(x_rows, weights.rows.count * weights.cols.count)},
              [&](Index batch, Range outputs) { task(batches[batch], outputs); });
}

void for_all_runs(const Estimates& x, const WeightBlock& weights, DType dtype,
                  const Numerics& numerics, const UseRun& use) {
  for_each_part(x.rows(), weights, [&](Range batch, Range outputs) {
    for_each_run(x, batch, weights, outputs, dtype, numerics, use);
  });
}

}  // namespace

void for_each_run(const Estimates& x, Range batch, const WeightBlock& weights, Range outputs,
                  DType dtype, const Numerics& numerics, const UseRun& use) {
  if (x.cols() == 0) return;
  const WeightBlock block = some_outputs(weights, outputs);
  const Index width = slice_width(x.cols(), numerics);
  ValueProduct values(x, batch, width);
  ErrorProduct errors({x, batch, width, dtype, numerics});
  std::optional<OffsetFormError> offset_form;
  if (numerics.offset_form) offset_form.emplace(x, batch, width, block, dtype, numerics);

  std::vector<EstimateRun> slices(ceil_div(x.cols(), width));
  for (Panel panel(block); panel.advance();) {
    const PanelSums& sums = values.times(panel);
    errors.multiply(panel);
    if (offset_form) offset_form->read_steps(panel);
    for (Index row = 0; row < batch.count; ++row) {
      for (Index slice = 0; EstimateRun& run : slices) errors.estimate(sums, slice++, row, run);
      if (offset_form) offset_form->add_to(slices, row);
      use(batch.first + row, {outputs.first + panel.outputs().first, panel.outputs().count},
          slices);
    }
  }
}

Grid<double> gemm_values(const Grid<double>& x, const WeightBlock& weights) {
  Grid<double> result(x.rows(), weights.rows.count);
  if (x.cols() == 0) return result;
  for_each_part(x.rows(), weights, [&](Range batch, Range outputs) {
    ValueProduct values(x, batch, x.cols());
    for (Panel panel(some_outputs(weights, outputs)); panel.advance();) {
      const PanelSums& sums = values.times(panel);
      for (Index row = 0; row < batch.count; ++row) {
        std::copy_n(sums.at(0, row), panel.outputs().count,
                    &result(batch.first + row, outputs.first + panel.outputs().first));
      }
    }
  });
  return result;
}

std::vector<Estimates> gemm_slices(const Estimates& x, const WeightBlock& weights, DType dtype,
                                   const Numerics& numerics) {
  std::vector<Estimates> results(ceil_div(x.cols(), slice_width(x.cols(), numerics)),
                                 Estimates(x.rows(), weights.rows.count));
  for_all_runs(x, weights, dtype, numerics,
               [&](Index row, Range cols, std::span<const EstimateRun> slices) {
                 for (std::size_t i = 0; i < slices.size(); ++i)
                   slices[i].copy_to(results[i].row(row).subspan(cols.first, cols.count));
               });
  return results;
}

Estimate sum_of_slices(const std::vector<Estimates>& slices, Index row, Index col, DType dtype,
                       const Numerics& numerics, bool stored) {
  const Rounding store = numerics.store(dtype);
  if (!numerics.splits_k) return stored ? store(slices[0](row, col)) : slices[0](row, col);
  UnorderedSum sum;
  for (const Estimates& slice : slices) sum.add(slice(row, col), store);
  return sum.total(store);
}

EstimateRun sum_of_slices(std::span<const EstimateRun> slices, DType dtype,
                          const Numerics& numerics, bool stored) {
  const Rounding store = numerics.store(dtype);
  if (!numerics.splits_k) return stored ? rounded(slices[0], store) : slices[0];
  UnorderedSums sums;
  for (const EstimateRun& slice : slices) sums.add(slice, store);
  return sums.total(store);
}

Estimates gemm(const Estimates& x, const WeightBlock& weights, DType dtype,
               const Numerics& numerics, bool stored) {
  Estimates result(x.rows(), weights.rows.count);
  for_all_runs(x, weights, dtype, numerics,
               [&](Index row, Range cols, std::span<const EstimateRun> slices) {
                 sum_of_slices(slices, dtype, numerics, stored)
                     .copy_to(result.row(row).subspan(cols.first, cols.count));
               });
  return result;
}

Estimates as_scaled_input(Estimates x, DType dtype, const Numerics& numerics) {
  const Rounding store = numerics.store(dtype);
  for (Estimate& cell : x.cells()) {
    cell.add_error(2 * kUnitRoundoff * (std::abs(cell.value) + cell.worst));
    if (numerics.rounds_weights) cell = store(cell);
  }
  return x;
}

}  // namespace qc
