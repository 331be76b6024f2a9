#include "references/ops/linear.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "references/base/parallel.hpp"
#include "references/ops/fast/gemm_runs.hpp"
#include "references/ops/fast/narrow_sum_error.hpp"
#include "references/ops/fast/zero_point_error.hpp"

namespace qc {
namespace {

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

PreparedBatch::PreparedBatch(Batch batch, DType dtype, const Numerics& numerics)
    : x(std::move(batch)),
      slice_width(numerics.splits_k ? numerics.k_slice : x.front().cols),
      values(x, slice_width),
      errors({x, slice_width, dtype, numerics}) {}

void Projection::for_each_run(PreparedBatch& batch, Range outputs, const UseRun& use) const {
  auto& [x, width, values, errors] = batch;
  const WeightBlock block = some_outputs(weights, outputs);
  Panel panel(block);
  std::optional<ZeroPointError> zero_points;
  if (panel.integer_bits() != 0) zero_points.emplace(x, width, block, panel, dtype, numerics);

  const Index slice_count = ceil_div(block.cols.count, width);
  std::vector<EstimateRun> terms(slice_count + (bias.empty() ? 0 : 1));
  const std::span<EstimateRun> slices = std::span(terms).first(slice_count);
  const Index narrow_width = numerics.narrow_sum_width;
  while (panel.advance()) {
    const Range held = panel.outputs();
    errors.multiply(panel, values);
    const Grid<double> whole = narrow_width != 0 ? panel.dequantized() : Grid<double>();
    if (!bias.empty())
      std::copy_n(&bias[block.rows.first + held.first], held.count, terms.back().value.begin());
    for (Index row = 0; row < std::ssize(x); ++row) {
      errors.estimate(row, slices);
      if (zero_points) zero_points->add_to(slices, row);
      if (narrow_width != 0) add_narrow_sum_error(x[row], whole, narrow_width, slices.front());
      if (numerics.rounds_before_scale) round_before_scale(slices, numerics.store(dtype));
      use(row, {outputs.first + held.first, held.count}, terms);
    }
  }
}

Estimates Projection::of(const Estimates& x, bool stored) const {
  Estimates result(x.rows(), weights.rows.count);
  if (x.cols() == 0) return result;
  const InputRows inputs(x);
  for_each_part(x.rows(), weights, [&](Range rows, Range outputs) {
    const auto write = [&](Index row, Range cols, std::span<const EstimateRun> terms) {
      sum_of_terms(terms, dtype, numerics, stored)
          .copy_to(result.row(rows.first + row).subspan(cols.first, cols.count));
    };
    PreparedBatch batch(inputs.batch(rows), dtype, numerics);
    for_each_run(batch, outputs, write);
  });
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
  const InputRows inputs(x);
  for_each_part(x.rows(), weights, [&](Range rows, Range outputs) {
    ValueProduct batch(inputs.batch(rows), x.cols());
    for_each_run(batch, some_outputs(weights, outputs),
                 [&](Index row, Index first, std::span<const double> values) {
                   std::ranges::copy(values, &result(rows.first + row, outputs.first + first));
                 });
  });
  return result;
}

void for_each_run(ValueProduct& x, const WeightBlock& weights,
                  const std::function<void(Index, Index, std::span<const double>)>& use) {
  for (Panel panel(weights); panel.advance();) {
    const PanelSums& sums = x.times(panel);
    for (Index row = 0; row < x.rows(); ++row)
      use(row, panel.outputs().first, std::span(sums.at(0, row), panel.outputs().count));
  }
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
