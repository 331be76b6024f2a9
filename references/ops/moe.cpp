#include "references/ops/moe.hpp"

#include <algorithm>
#include <cmath>

#include "references/ops/activation.hpp"
#include "references/ops/fast/expert_batches.hpp"
#include "references/ops/fast/gemm_runs.hpp"
#include "references/ops/top_k_sum.hpp"

namespace qc {
namespace {

WeightBlock rows_of(const Linear& layer, Range rows) {
  return {*layer.weights, rows, {0, layer.weights->cols()}};
}

WeightBlock cols_of(const Linear& layer, Range cols) {
  return {*layer.weights, {0, layer.weights->rows()}, cols};
}

/// SiLU experts with no bias, whose inputs stay float.
bool is_plain(const Expert& expert) {
  return expert.activation == Activation{} && !expert.up.input && expert.up.bias.empty() &&
         expert.down.bias.empty();
}

}  // namespace

std::vector<Shard> shards_of(std::span<const Expert> experts, Parallelism parallelism) {
  const Index units = experts.front().intermediate() / parallelism.tp;
  const Index share = std::ssize(experts) / parallelism.ep;
  const Index extra = std::ssize(experts) % parallelism.ep;
  std::vector<Shard> shards;
  for (Index ep_rank = 0; ep_rank < parallelism.ep; ++ep_rank) {
    const Range held{ep_rank * share + std::min(ep_rank, extra), share + (ep_rank < extra ? 1 : 0)};
    for (Index tp_rank = 0; tp_rank < parallelism.tp; ++tp_rank) {
      shards.push_back({tp_rank, ep_rank, held, {tp_rank * units, units}});
    }
  }
  return shards;
}

Estimates MoeReference::gate_up(std::span<const Expert> experts, const Grid<double>& hidden_states,
                                const Routing& routing, const Shard& shard) const {
  const Range units = shard.intermediate;
  Estimates result(routing.tokens() * routing.top_k(), 2 * units.count);
  const auto project = [&](const ExpertBatch& batch, Range part) {
    const Expert& expert = experts[batch.expert];
    const Range rows{units.first + part.first, part.count};
    const Estimates x = exactly(batch.gather(hidden_states, routing.top_k()));
    batch.scatter(gemm(x, rows_of(expert.gate, rows), dtype_, numerics_), part.first, result);
    batch.scatter(gemm(x, rows_of(expert.up, rows), dtype_, numerics_), units.count + part.first,
                  result);
  };
  ExpertBatches(routing, shard.experts).for_each(units.count, 2 * hidden_states.cols(), project);
  return result;
}

Estimates MoeReference::activation(const Grid<double>& gate_up, const Activation& kind) const {
  Estimates result(gate_up.rows(), gate_up.cols() / (kind.gated() ? 2 : 1));
  const Index first_up = gate_up.cols() - result.cols();
  for (Index row = 0; row < result.rows(); ++row) {
    for (Index unit = 0; unit < result.cols(); ++unit) {
      result(row, unit) =
          activate_unit(kind, {gate_up(row, unit)}, {gate_up(row, first_up + unit)}, true);
    }
  }
  return result;
}

Estimates MoeReference::down(std::span<const Expert> experts, const Grid<double>& activated,
                             const Routing& routing, const Shard& shard) const {
  Estimates result(activated.rows(), experts.front().hidden());
  const auto project = [&](const ExpertBatch& batch, Range channels) {
    const WeightBlock weights(*experts[batch.expert].down.weights, channels, shard.intermediate);
    batch.scatter(gemm(exactly(batch.gather(activated)), weights, dtype_, numerics_),
                  channels.first, result);
  };
  ExpertBatches(routing, shard.experts).for_each(result.cols(), activated.cols(), project);
  return result;
}

Estimates MoeReference::reduce(const Grid<double>& expert_outputs,
                               const Grid<double>& weights) const {
  Estimates result(weights.rows(), expert_outputs.cols());
  TopKSum sum(result.rows(), {0, result.cols()}, dtype_, numerics_);
  for (Index slot = 0; slot < expert_outputs.rows(); ++slot) {
    for (Index first = 0; first < result.cols(); first += kRunLength) {
      EstimateRun run{};
      std::copy_n(&expert_outputs(slot, first), std::min(kRunLength, result.cols() - first),
                  run.value.begin());
      sum.add(slot / weights.cols(), first, weights.cells()[slot], {&run, 1});
    }
  }
  sum.add_total_to(result);
  return result;
}

Estimate MoeReference::activate_unit(const Activation& kind, const Estimate& gate,
                                     const Estimate& up, bool stored) const {
  const Estimate product = activated(kind, gate, up, dtype_, numerics_);
  return stored ? numerics_.store(dtype_)(product) : product;
}

Estimates MoeReference::forward(std::span<const Expert> experts, const Grid<double>& hidden_states,
                                const Routing& routing, Parallelism parallelism) const {
  const Estimates x = input_of(experts.front().up, exactly(hidden_states), dtype_, numerics_);
  Estimates result(x.rows(), x.cols());
  for (const Shard& shard : shards_of(experts, parallelism)) {
    const Range units = shard.intermediate;
    const ExpertBatches batches(routing, shard.experts);
    Estimates inner(routing.tokens() * routing.top_k(), units.count);
    batches.for_each(units.count, 2 * x.cols(), [&](const ExpertBatch& batch, Range part) {
      batch.scatter(activate(experts[batch.expert], batch.gather(x, routing.top_k()),
                             {units.first + part.first, part.count}),
                    part.first, inner);
    });
    inner = input_of(experts.front().down, std::move(inner), dtype_, numerics_);

    batches.for_each_part(result.cols(), units.count, [&](Range channels) {
      TopKSum sum(result.rows(), channels, dtype_, numerics_);
      for (const ExpertBatch& batch : batches.all()) {
        const auto add = [&](Index row, Range run, std::span<const EstimateRun> terms) {
          const Index slot = batch.slots[row];
          sum.add(slot / routing.top_k(), run.first, routing.weights.cells()[slot], terms);
        };
        const Expert& expert = experts[batch.expert];
        Projection down{cols_of(expert.down, units), dtype_, numerics_};
        if (shard.tp_rank == 0) down.bias = expert.down.bias;
        down.for_each_run(batch.gather(inner), {0, std::ssize(batch.slots)}, channels, add);
      }
      sum.add_total_to(result);
    });
  }
  return result;
}

Estimates MoeReference::activate(const Expert& expert, const Estimates& x, Range units) const {
  const bool stored = numerics_.rounds_intermediates;
  const auto project = [&](const Linear& layer) {
    return Projection{rows_of(layer, units), dtype_, numerics_, layer.bias}.of(x, stored);
  };
  Estimates inner = project(expert.gate);
  const Estimates up = project(expert.up);
  const Rounding store = numerics_.store(dtype_);
  for (std::size_t i = 0; Estimate& cell : inner.cells()) {
    cell = activated(expert.activation, cell, up.cells()[i++], dtype_, numerics_);
    if (stored) cell = store(cell);
  }
  return inner;
}

Grid<double> moe_values(std::span<const Expert> experts, const Grid<double>& hidden_states,
                        const Routing& routing) {
  if (!is_plain(experts.front()))
    return values_of(MoeReference(DType::kF32, {}).forward(experts, hidden_states, routing));
  const ExpertBatches batches(routing, {0, std::ssize(experts)});
  const Index hidden = hidden_states.cols();
  Grid<double> inner(routing.tokens() * routing.top_k(), experts.front().intermediate());
  batches.for_each(inner.cols(), 2 * hidden, [&](const ExpertBatch& batch, Range units) {
    const Expert& expert = experts[batch.expert];
    const Grid<double> x = batch.gather(hidden_states, routing.top_k());
    const Grid<double> gate = gemm_values(x, rows_of(expert.gate, units));
    Grid<double> up = gemm_values(x, rows_of(expert.up, units));
    for (std::size_t i = 0; const double g : gate.cells())
      up.cells()[i++] *= g / (1 + std::exp(-g));
    batch.scatter(up, units.first, inner);
  });

  Grid<double> result(routing.tokens(), hidden);
  batches.for_each_part(hidden, inner.cols(), [&](Range channels) {
    for (const ExpertBatch& batch : batches.all()) {
      const Grid<double> outputs =
          gemm_values(batch.gather(inner), rows_of(experts[batch.expert].down, channels));
      for (Index row = 0; const Index slot : batch.slots) {
        const double weight = routing.weights.cells()[slot];
        double* total = &result(slot / routing.top_k(), channels.first);
        for (const double output : outputs.row(row++)) *total++ += weight * output;
      }
    }
  });
  return result;
}

}  // namespace qc
