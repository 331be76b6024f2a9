#include "references/ops/moe.hpp"

#include <algorithm>

#include "references/ops/activation.hpp"
#include "references/ops/fast/expert_batches.hpp"
#include "references/ops/fast/gemm_runs.hpp"
#include "references/ops/top_k_sum.hpp"

namespace qc {
namespace {

WeightBlock rows_of(const SharedWeights& matrix, Range rows) {
  return {*matrix, rows, {0, matrix->cols()}};
}

WeightBlock cols_of(const SharedWeights& matrix, Range cols) {
  return {*matrix, {0, matrix->rows()}, cols};
}

const GptOssTerms& biases_of(const Expert& expert) {
  static const GptOssTerms none;
  return expert.gpt_oss ? *expert.gpt_oss : none;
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

Estimates MoeReference::forward(std::span<const Expert> experts, const Grid<double>& hidden_states,
                                const Routing& routing, Parallelism parallelism) const {
  return run_path(experts, hidden_states, routing, parallelism,
                  [](Estimates x, bool) { return x; });
}

Estimates MoeReference::forward(std::span<const Expert> experts, const Grid<double>& hidden_states,
                                const Routing& routing, Parallelism parallelism,
                                const ActivationQuantizers& quantizers) const {
  return run_path(
      experts, hidden_states, routing, parallelism, [&](const Estimates& x, bool first) {
        const Quantizer& quantizer = first ? quantizers.hidden_states : quantizers.activated;
        return as_scaled_input(quantizer.round_trip(x), dtype_, numerics_);
      });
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
    const WeightBlock weights(*experts[batch.expert].down, channels, shard.intermediate);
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

Estimates MoeReference::run_path(std::span<const Expert> experts, const Grid<double>& hidden_states,
                                 const Routing& routing, Parallelism parallelism,
                                 const std::function<Estimates(Estimates, bool)>& prepare) const {
  const Estimates x = prepare(exactly(hidden_states), true);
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
    inner = prepare(std::move(inner), false);

    batches.for_each_part(result.cols(), units.count, [&](Range channels) {
      TopKSum sum(result.rows(), channels, dtype_, numerics_);
      for (const ExpertBatch& batch : batches.all()) {
        const auto add = [&](Index row, Range run, std::span<const EstimateRun> terms) {
          const Index slot = batch.slots[row];
          sum.add(slot / routing.top_k(), run.first, routing.weights.cells()[slot], terms);
        };
        const Expert& expert = experts[batch.expert];
        Projection down{cols_of(expert.down, units), dtype_, numerics_};
        if (shard.tp_rank == 0) down.bias = biases_of(expert).down_bias;
        down.for_each_run(batch.gather(inner), {0, std::ssize(batch.slots)}, channels, add);
      }
      sum.add_total_to(result);
    });
  }
  return result;
}

Estimates MoeReference::activate(const Expert& expert, const Estimates& x, Range units) const {
  const bool stored = numerics_.rounds_intermediates;
  const auto project = [&](const SharedWeights& matrix, const std::vector<double>& bias) {
    return Projection{rows_of(matrix, units), dtype_, numerics_, bias}.of(x, stored);
  };
  Estimates inner = project(expert.gate, biases_of(expert).gate_bias);
  const Estimates up = project(expert.up, biases_of(expert).up_bias);
  const Rounding store = numerics_.store(dtype_);
  for (std::size_t i = 0; Estimate& cell : inner.cells()) {
    const Estimate& linear = up.cells()[i++];
    cell = expert.gpt_oss
               ? gpt_oss_activated(expert.gpt_oss->limit, cell, linear, dtype_, numerics_)
               : activated(expert.activation, cell, linear, dtype_, numerics_);
    if (stored) cell = store(cell);
  }
  return inner;
}

}  // namespace qc
