#include "references/ops/moe.hpp"

#include <algorithm>

#include "references/ops/activation.hpp"
#include "references/ops/fast/expert_batches.hpp"
#include "references/ops/fast/gemm_runs.hpp"
#include "references/ops/plain.hpp"

namespace qc {
namespace {

WeightBlock rows_of(const Linear& layer, Range rows) {
  return {*layer.weights, rows, {0, layer.weights->cols()}};
}

WeightBlock cols_of(const Linear& layer, Range cols) {
  return {*layer.weights, {0, layer.weights->rows()}, cols};
}

/// The outputs `rows` of a layer whose input stays float.
plain::Matrix layer_values(const Grid<double>& x, const Linear& layer, Range rows) {
  plain::Matrix outputs = plain::view(gemm_values(x, rows_of(layer, rows)));
  if (!layer.bias.empty())
    outputs.rowwise() += plain::view(layer.bias).segment(rows.first, rows.count);
  return outputs;
}

/// The weighted sum over each token's experts, by each route that the numerics permit, for some
/// channels of the output.
class TopKSum {
 public:
  TopKSum(Index tokens, Range channels, DType dtype, const Numerics& numerics);

  /// Adds a run of an expert's output, as Projection gives it. With `is_stored`, it is one term
  /// that has been rounded already.
  void add(Index token, Index first_channel, double weight, std::span<const EstimateRun> terms,
           bool is_stored = false);
  void add_total_to(Estimates& result) const;

 private:
  Range channels_;
  DType dtype_;
  const Numerics& numerics_;
  Rounding partial_;
  Rounding store_;
  /// The second GEMM weights its accumulator and adds it to the token's row. [runs, tokens]
  Grid<UnorderedSums> fused_;
  /// Each expert's output is stored, then weighted, then added: in float32, unless every step is
  /// rounded.
  Grid<UnorderedSums> stepwise_;
  Rounding step_;
  /// It is weighted, then stored, then added in float32. Any looser route covers this one.
  Grid<UnorderedSums> weighted_first_;
};

TopKSum::TopKSum(Index tokens, Range channels, DType dtype, const Numerics& numerics)
    : channels_(channels),
      dtype_(dtype),
      numerics_(numerics),
      partial_(numerics.partial_sum(dtype)),
      store_(numerics.store(dtype)),
      fused_(ceil_div(channels.count, kRunLength), tokens),
      stepwise_(numerics.rounds_intermediates ? fused_.rows() : 0, tokens),
      step_(numerics.rounds_every_step ? store_ : numerics.accumulator()),
      weighted_first_(numerics.rounds_intermediates && !numerics.splits_k ? fused_.rows() : 0,
                      tokens) {}

void TopKSum::add(Index token, Index first_channel, double weight,
                  std::span<const EstimateRun> terms, bool is_stored) {
  const Index run = (first_channel - channels_.first) / kRunLength;
  const Estimate factor{weight};
  for (const EstimateRun& term : terms) fused_(run, token).add(term * factor, partial_);
  if (stepwise_.rows() == 0 || (is_stored && !numerics_.rounds_every_step)) return;
  const EstimateRun output = sum_of_terms(terms, dtype_, numerics_, true);
  stepwise_(run, token).add(output * step_(factor), step_);
  if (weighted_first_.rows() == 0) return;
  const EstimateRun weighted = sum_of_terms(terms, dtype_, numerics_, false) * factor;
  weighted_first_(run, token).add(rounded(weighted, store_), step_);
}

void TopKSum::add_total_to(Estimates& result) const {
  const auto total_of = [&](const UnorderedSums& sums, const Rounding& rounding, bool is_stored) {
    return is_stored ? sums.total(rounding) : rounded(sums.total(rounding), store_);
  };
  for (Index run = 0; run < fused_.rows(); ++run) {
    const Index first = channels_.first + run * kRunLength;
    for (Index token = 0; token < fused_.cols(); ++token) {
      const EstimateRun fused = total_of(fused_(run, token), partial_, numerics_.splits_k);
      const EstimateRun stepwise = stepwise_.rows() == 0 ? fused
                                                         : total_of(stepwise_(run, token), step_,
                                                                    numerics_.rounds_every_step);
      const EstimateRun weighted_first =
          weighted_first_.rows() == 0 ? fused : total_of(weighted_first_(run, token), step_, false);
      for (Index lane = 0; lane < std::min(kRunLength, channels_.end() - first); ++lane) {
        Estimate& cell = result(token, first + lane);
        cell = cell + either(either(fused.at(lane), stepwise.at(lane)), weighted_first.at(lane));
      }
    }
  }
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
      sum.add(slot / weights.cols(), first, weights.cells()[slot], {&run, 1}, true);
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
        Projection down{cols_of(expert.down, units), dtype_, numerics_of(expert.down, numerics_)};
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
    return Projection{rows_of(layer, units), dtype_, numerics_of(layer, numerics_), layer.bias}.of(
        x, stored);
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
  if (experts.front().up.input)
    return values_of(MoeReference(DType::kF32, {}).forward(experts, hidden_states, routing));
  const ExpertBatches batches(routing, {0, std::ssize(experts)});
  const Index hidden = hidden_states.cols();
  Grid<double> inner(routing.tokens() * routing.top_k(), experts.front().intermediate());
  batches.for_each(inner.cols(), 2 * hidden, [&](const ExpertBatch& batch, Range units) {
    const Expert& expert = experts[batch.expert];
    const Grid<double> x = batch.gather(hidden_states, routing.top_k());
    const plain::Matrix activated = plain::activated(
        expert.activation, layer_values(x, expert.gate, units), layer_values(x, expert.up, units));
    batch.scatter(plain::to_grid(activated), units.first, inner);
  });

  Grid<double> result(routing.tokens(), hidden);
  batches.for_each_part(hidden, inner.cols(), [&](Range channels) {
    auto totals = plain::view(result).middleCols(channels.first, channels.count);
    for (const ExpertBatch& batch : batches.all()) {
      const plain::Matrix outputs =
          layer_values(batch.gather(inner), experts[batch.expert].down, channels);
      for (Index row = 0; const Index slot : batch.slots)
        totals.row(slot / routing.top_k()) += routing.weights.cells()[slot] * outputs.row(row++);
    }
  });
  return result;
}

}  // namespace qc
