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
plain::Matrix layer_values(ValueProduct& x, const Linear& layer, Range rows) {
  plain::Matrix outputs(x.rows(), rows.count);
  for_each_run(x, rows_of(layer, rows), [&](Index row, Index first, std::span<const double> run) {
    std::ranges::copy(run, &outputs(row, first));
  });
  if (!layer.bias.empty())
    outputs.rowwise() += plain::view(layer.bias).segment(rows.first, rows.count);
  return outputs;
}

/// Gives `use` the activation of some of an expert's units, a run at a time.
void activate(const Expert& expert, const Batch& x, Range units, DType dtype,
              const Numerics& numerics,
              const std::function<void(Index row, Range cols, const EstimateRun&)>& use) {
  const bool stored = numerics.rounds_intermediates;
  PreparedBatch batch(x, dtype, numerics);
  const auto project = [&](const Linear& layer, const auto& take) {
    Projection{rows_of(layer, units), dtype, numerics_of(layer, numerics), layer.bias}.for_each_run(
        batch, {0, units.count}, [&](Index row, Range cols, std::span<const EstimateRun> terms) {
          take(row, cols, sum_of_terms(terms, dtype, numerics, stored));
        });
  };
  Grid<EstimateRun> gates(ceil_div(units.count, kRunLength), std::ssize(x));
  project(expert.gate, [&](Index row, Range cols, const EstimateRun& gate) {
    gates(cols.first / kRunLength, row) = gate;
  });
  project(expert.up, [&](Index row, Range cols, const EstimateRun& up) {
    const EstimateRun product =
        activated(expert.activation, gates(cols.first / kRunLength, row), up, dtype, numerics);
    use(row, cols, stored ? rounded(product, numerics.store(dtype)) : product);
  });
}

/// Fetches a sum into the cache, a panel before it is needed. GCC would drop a call of this, as one
/// that has no effect.
[[gnu::always_inline]] inline void fetch(const Grid<UnorderedSums>& sums, Index token, Index run) {
  if (run >= sums.cols()) return;
  const auto bytes = std::as_bytes(sums.row(token).subspan(run, 1));
  for (std::size_t line = 0; line < bytes.size(); line += kLineBytes)
    __builtin_prefetch(&bytes[line], 1, 2);
}

/// The weighted sum over each token's experts, by each route that the numerics permit, for some
/// channels of the output.
class TopKSum {
 public:
  /// Limits what a thread holds. Each part of the channels prepares all inputs anew.
  static Index most_channels(Index tokens) {
    return std::max<Index>(512, (1 << 19) / std::max<Index>(tokens, 1));
  }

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
  /// The second GEMM weights its accumulator and adds it to the token's row. [tokens, runs]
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
      fused_(tokens, ceil_div(channels.count, kRunLength)),
      stepwise_(tokens, numerics.rounds_intermediates ? fused_.cols() : 0),
      step_(numerics.rounds_every_step ? store_ : numerics.accumulator()),
      weighted_first_(tokens,
                      numerics.rounds_intermediates && !numerics.splits_k ? fused_.cols() : 0) {}

void TopKSum::add(Index token, Index first_channel, double weight,
                  std::span<const EstimateRun> terms, bool is_stored) {
  const Index run = (first_channel - channels_.first) / kRunLength;
  for (const auto* sums : {&fused_, &stepwise_, &weighted_first_}) fetch(*sums, token, run + 1);
  const Estimate factor{weight};
  for (const EstimateRun& term : terms) fused_(token, run).add(term * factor, partial_);
  if (stepwise_.cols() == 0 || (is_stored && !numerics_.rounds_every_step)) return;
  const EstimateRun output = sum_of_terms(terms, dtype_, numerics_, true);
  stepwise_(token, run).add(output * step_(factor), step_);
  if (weighted_first_.cols() == 0) return;
  const EstimateRun weighted = sum_of_terms(terms, dtype_, numerics_, false) * factor;
  weighted_first_(token, run).add(rounded(weighted, store_), step_);
}

void TopKSum::add_total_to(Estimates& result) const {
  const auto total_of = [&](const UnorderedSums& sums, const Rounding& rounding, bool is_stored) {
    return is_stored ? sums.total(rounding) : rounded(sums.total(rounding), store_);
  };
  for (Index token = 0; token < fused_.rows(); ++token) {
    for (Index run = 0; run < fused_.cols(); ++run) {
      const Index first = channels_.first + run * kRunLength;
      const EstimateRun fused = total_of(fused_(token, run), partial_, numerics_.splits_k);
      const EstimateRun stepwise = stepwise_.cols() == 0 ? fused
                                                         : total_of(stepwise_(token, run), step_,
                                                                    numerics_.rounds_every_step);
      const EstimateRun weighted_first =
          weighted_first_.cols() == 0 ? fused : total_of(weighted_first_(token, run), step_, false);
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
  const auto as_read_by = [&](const Linear& layer, InputRows rows) {
    if (!layer.input) return rows;
    return InputRows(input_of(layer, rows.estimates(), dtype_, numerics_));
  };
  const InputRows x = as_read_by(experts.front().up, InputRows(hidden_states));
  Estimates result(hidden_states.rows(), hidden_states.cols());
  for (const Shard& shard : shards_of(experts, parallelism)) {
    const Range units = shard.intermediate;
    const ExpertBatches batches(routing, shard.experts);
    InputRows inner(routing.tokens() * routing.top_k(), units.count);
    batches.for_each(units.count, 2 * result.cols(), [&](const ExpertBatch& batch, Range part) {
      const auto keep = [&](Index row, Range cols, const EstimateRun& run) {
        inner.set(batch.slots[row], {part.first + cols.first, cols.count}, run);
      };
      activate(experts[batch.expert], batch.rows_in(x, routing.top_k()),
               {units.first + part.first, part.count}, dtype_, numerics_, keep);
    });
    inner = as_read_by(experts.front().down, std::move(inner));

    const Index widest = TopKSum::most_channels(result.rows());
    batches.for_each_part(result.cols(), units.count, widest, [&](Range channels) {
      TopKSum sum(result.rows(), channels, dtype_, numerics_);
      for (const ExpertBatch& batch : batches.all()) {
        const auto add = [&](Index row, Range run, std::span<const EstimateRun> terms) {
          const Index slot = batch.slots[row];
          sum.add(slot / routing.top_k(), run.first, routing.weights.cells()[slot], terms);
        };
        const Expert& expert = experts[batch.expert];
        Projection down{cols_of(expert.down, units), dtype_, numerics_of(expert.down, numerics_)};
        if (shard.tp_rank == 0) down.bias = expert.down.bias;
        PreparedBatch activated(batch.rows_in(inner), dtype_, numerics_);
        down.for_each_run(activated, channels, add);
      }
      sum.add_total_to(result);
    });
  }
  return result;
}

Grid<double> moe_values(std::span<const Expert> experts, const Grid<double>& hidden_states,
                        const Routing& routing) {
  if (experts.front().up.input)
    return values_of(MoeReference(DType::kF32, {}).forward(experts, hidden_states, routing));
  const ExpertBatches batches(routing, {0, std::ssize(experts)});
  const Index hidden = hidden_states.cols();
  const Index intermediate = experts.front().intermediate();
  const InputRows inputs(hidden_states);
  InputRows inner(routing.tokens() * routing.top_k(), intermediate);
  batches.for_each(intermediate, 2 * hidden, [&](const ExpertBatch& batch, Range units) {
    const Expert& expert = experts[batch.expert];
    ValueProduct x(batch.rows_in(inputs, routing.top_k()), hidden);
    const plain::Matrix activated = plain::activated(
        expert.activation, layer_values(x, expert.gate, units), layer_values(x, expert.up, units));
    for (Index row = 0; const Index slot : batch.slots)
      inner.set(slot, units.first, std::span(&activated(row++, 0), units.count));
  });

  Grid<double> result(routing.tokens(), hidden);
  batches.for_each_part(hidden, intermediate, hidden, [&](Range channels) {
    auto totals = plain::view(result).middleCols(channels.first, channels.count);
    for (const ExpertBatch& batch : batches.all()) {
      ValueProduct x(batch.rows_in(inner), intermediate);
      const plain::Matrix outputs = layer_values(x, experts[batch.expert].down, channels);
      for (Index row = 0; const Index slot : batch.slots)
        totals.row(slot / routing.top_k()) += routing.weights.cells()[slot] * outputs.row(row++);
    }
  });
  return result;
}

}  // namespace qc
