#include "references/ops/linear.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "references/base/parallel.hpp"
#include "references/ops/fast/error_product.hpp"
#include "references/ops/fast/gemm_runs.hpp"
#include "references/ops/fast/narrow_sum_error.hpp"
#include "references/ops/fast/zero_point_error.hpp"

namespace qc {
namespace {

Index slice_width(Index cols, const Numerics& numerics) {
  return numerics.splits_k ? numerics.k_slice : std::max<Index>(cols, 1);
}

WeightBlock some_outputs(const WeightBlock& weights, Range outputs) {
  return {*weights.matrix, {weights.rows.first + outputs.first, outputs.count}, weights.cols};
}

/// Without its scale a sum may lie anywhere between two powers of two, so this is relative.
void round_before_scale(std::span<EstimateRun> slices, const Rounding& store) {
  for (EstimateRun& run : slices) {
    for (Index lane = 0; lane < kRunLength; ++lane) {
      Estimate sum = run.at(lane);
      sum.add_error(store.error_at(1) * (std::abs(sum.value) + sum.bound()));
      run.set(lane, sum);
    }
  }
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

}  // namespace

void Projection::for_each_run(const Estimates& x, Range batch, Range outputs,
                              const UseRun& use) const {
  if (x.cols() == 0) return;
  const WeightBlock block = some_outputs(weights, outputs);
  const Index width = slice_width(x.cols(), numerics);
  ValueProduct values(x, batch, width);
  ErrorProduct errors({x, batch, width, dtype, numerics});
  std::optional<ZeroPointError> zero_points;
  if (ZeroPointError::arises_in(block))
    zero_points.emplace(x, batch, width, block, dtype, numerics);

  const Index slices = ceil_div(x.cols(), width);
  std::vector<EstimateRun> terms(slices + (bias.empty() ? 0 : 1));
  for (Panel panel(block); panel.advance();) {
    const Range held = panel.outputs();
    const PanelSums& sums = values.times(panel);
    errors.multiply(panel);
    if (zero_points) zero_points->read_groups(panel);
    if (!bias.empty())
      std::copy_n(&bias[block.rows.first + held.first], held.count, terms.back().value.begin());
    for (Index row = 0; row < batch.count; ++row) {
      for (Index slice = 0; slice < slices; ++slice)
        errors.estimate(sums, slice, row, terms[slice]);
      if (zero_points) zero_points->add_to(terms, row);
      if (numerics.narrow_sum_width != 0)
        add_narrow_sum_error(x.row(batch.first + row), panel, numerics.narrow_sum_width, terms[0]);
      if (numerics.rounds_before_scale)
        round_before_scale(std::span(terms).first(slices), numerics.store(dtype));
      use(batch.first + row, {outputs.first + held.first, held.count}, terms);
    }
  }
}

Estimates Projection::of(const Estimates& x, bool stored) const {
  Estimates result(x.rows(), weights.rows.count);
  const UseRun write = [&](Index row, Range cols, std::span<const EstimateRun> terms) {
    sum_of_terms(terms, dtype, numerics, stored)
        .copy_to(result.row(row).subspan(cols.first, cols.count));
  };
  for_each_part(x.rows(), weights,
                [&](Range batch, Range outputs) { for_each_run(x, batch, outputs, write); });
  return result;
}

EstimateRun sum_of_terms(std::span<const EstimateRun> terms, DType dtype, const Numerics& numerics,
                         bool stored) {
  const Rounding store = numerics.store(dtype);
  if (numerics.splits_k) {
    UnorderedSums sums;
    for (const EstimateRun& term : terms) sums.add(term, store);
    return sums.total(store);
  }
  EstimateRun total = terms.front();
  for (Index lane = 0; terms.size() > 1 && lane < kRunLength; ++lane) {
    const Estimate product = numerics.rounds_intermediates ? store(total.at(lane)) : total.at(lane);
    Estimate sum = product + terms.back().at(lane);
    sum.add_error(kUnitRoundoff * (std::abs(product.value) + std::abs(sum.value)));
    total.set(lane, sum);
  }
  return stored ? rounded(total, store) : total;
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

Estimates gemm(const Estimates& x, const WeightBlock& weights, DType dtype,
               const Numerics& numerics, bool stored) {
  return Projection{weights, dtype, numerics}.of(x, stored);
}

Estimates as_scaled_input(Estimates x, DType dtype, const Numerics& numerics) {
  const Rounding store = numerics.store(dtype);
  for (Estimate& cell : x.cells()) {
    cell.add_error(2 * kUnitRoundoff * (std::abs(cell.value) + cell.worst));
    if (numerics.rounds_weights) cell = store(cell);
  }
  return x;
}

Estimates input_of(const Linear& layer, Estimates x, DType dtype, const Numerics& numerics) {
  if (!layer.input) return x;
  Quantizer quantizer = *layer.input;
  if (numerics.rounds_scales) quantizer.arithmetic = numerics.store(dtype);
  return as_scaled_input(quantizer.round_trip(x), dtype, numerics);
}

Numerics numerics_of(const Linear& layer, const Numerics& numerics) {
  if (!layer.input || (layer.input->element != kE4m3fn && layer.input->element != kE4m3fnuz))
    return numerics;
  const Index group_size = layer.input->group_size;
  return numerics.with_fp8_operands(group_size > 0 ? group_size : layer.weights->cols());
}

Estimates linear(const Estimates& x, const Linear& layer, Range rows, Range cols, DType dtype,
                 const Numerics& numerics) {
  return Projection{{*layer.weights, rows, cols}, dtype, numerics_of(layer, numerics), layer.bias}
      .of(input_of(layer, x, dtype, numerics), true);
}

}  // namespace qc
