#include "references/ops/moe.hpp"

#include <algorithm>

#include "references/ops/gemm.hpp"

namespace qc {
namespace {

/// The relative error allowed to a hardware exp.
constexpr double kFastExpError = 0x1p-11;

std::vector<Index> slots_of(const Routing& routing, Index expert) {
  std::vector<Index> slots;
  for (Index slot = 0; const Index chosen : routing.experts.cells()) {
    if (chosen == expert) slots.push_back(slot);
    ++slot;
  }
  return slots;
}

template <class T>
Grid<T> gather(const Grid<T>& source, const std::vector<Index>& slots, Index slots_per_row) {
  Grid<T> rows(std::ssize(slots), source.cols());
  for (Index i = 0; i < rows.rows(); ++i) {
    std::ranges::copy(source.row(slots[i] / slots_per_row), rows.row(i).begin());
  }
  return rows;
}

void scatter(const Estimates& rows, const std::vector<Index>& slots, Index first_col,
             Estimates& target) {
  for (Index i = 0; i < rows.rows(); ++i) {
    std::ranges::copy(rows.row(i), &target(slots[i], first_col));
  }
}

WeightBlock rows_of(const SharedWeights& matrix, Range rows) {
  return {*matrix, rows, {0, matrix->cols()}};
}

WeightBlock cols_of(const SharedWeights& matrix, Range cols) {
  return {*matrix, {0, matrix->rows()}, cols};
}

/// The weighted sum over a token's experts, by each route that the numerics permit.
class TopKSum {
 public:
  TopKSum(Index tokens, Index hidden, DType dtype, const Numerics& numerics)
      : dtype_(dtype),
        numerics_(numerics),
        fused_(tokens, hidden),
        stepwise_(numerics.rounds_every_step ? tokens : 0, hidden) {}

  /// Adds row `row` of an expert's output, given as slices of K.
  void add(Index token, double weight, const std::vector<Estimates>& slices, Index row) {
    const Rounding partial = numerics_.partial_sum(dtype_);
    const Rounding store = numerics_.store(dtype_);
    const Estimate factor{weight};
    const Estimate rounded_factor = store(factor);
    for (Index col = 0; col < fused_.cols(); ++col) {
      for (const Estimates& slice : slices)
        fused_(token, col).add(slice(row, col) * factor, partial);
      if (!numerics_.rounds_every_step) continue;
      const Estimate output = sum_of_slices(slices, row, col, dtype_, numerics_, true);
      stepwise_(token, col).add(output * rounded_factor, store);
    }
  }

  void add_total_to(Estimates& result) const {
    const Rounding partial = numerics_.partial_sum(dtype_);
    const Rounding store = numerics_.store(dtype_);
    for (std::size_t i = 0; Estimate& cell : result.cells()) {
      Estimate total = fused_.cells()[i].total(partial);
      if (!numerics_.splits_k) total = store(total);
      if (numerics_.rounds_every_step) total = either(total, stepwise_.cells()[i].total(store));
      cell = cell + total;
      ++i;
    }
  }

 private:
  DType dtype_;
  const Numerics& numerics_;
  /// The second GEMM weights its accumulator and adds it to the token's row.
  Grid<UnorderedSum> fused_;
  /// Each expert's output is stored, then weighted, then added.
  Grid<UnorderedSum> stepwise_;
};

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
  for (Index expert = shard.experts.first; expert < shard.experts.end(); ++expert) {
    const std::vector<Index> slots = slots_of(routing, expert);
    const Estimates x = exactly(gather(hidden_states, slots, routing.top_k()));
    scatter(gemm(x, rows_of(experts[expert].gate, units), dtype_, numerics_), slots, 0, result);
    scatter(gemm(x, rows_of(experts[expert].up, units), dtype_, numerics_), slots, units.count,
            result);
  }
  return result;
}

Estimates MoeReference::activation(const Grid<double>& gate_up) const {
  Estimates result(gate_up.rows(), gate_up.cols() / 2);
  for (Index row = 0; row < result.rows(); ++row) {
    for (Index unit = 0; unit < result.cols(); ++unit) {
      result(row, unit) =
          silu_and_multiply({gate_up(row, unit)}, {gate_up(row, result.cols() + unit)}, true);
    }
  }
  return result;
}

Estimates MoeReference::down(std::span<const Expert> experts, const Grid<double>& activated,
                             const Routing& routing, const Shard& shard) const {
  Estimates result(activated.rows(), experts.front().hidden());
  for (Index expert = shard.experts.first; expert < shard.experts.end(); ++expert) {
    const std::vector<Index> slots = slots_of(routing, expert);
    const WeightBlock weights = cols_of(experts[expert].down, shard.intermediate);
    scatter(gemm(exactly(gather(activated, slots, 1)), weights, dtype_, numerics_), slots, 0,
            result);
  }
  return result;
}

Estimates MoeReference::reduce(const Grid<double>& expert_outputs,
                               const Grid<double>& weights) const {
  Estimates result(weights.rows(), expert_outputs.cols());
  TopKSum sum(result.rows(), result.cols(), dtype_, numerics_);
  const std::vector<Estimates> whole{exactly(expert_outputs)};
  for (Index slot = 0; slot < expert_outputs.rows(); ++slot) {
    sum.add(slot / weights.cols(), weights.cells()[slot], whole, slot);
  }
  sum.add_total_to(result);
  return result;
}

Estimate MoeReference::silu_and_multiply(const Estimate& gate, const Estimate& up,
                                         bool stored) const {
  const Rounding store = numerics_.store(dtype_);
  const Estimate gated = silu(gate, numerics_.fast_exp ? kFastExpError : 0);
  const Estimate product = (numerics_.rounds_every_step ? store(gated) : gated) * up;
  return stored ? store(product) : product;
}

Estimates MoeReference::run_path(std::span<const Expert> experts, const Grid<double>& hidden_states,
                                 const Routing& routing, Parallelism parallelism,
                                 const std::function<Estimates(Estimates, bool)>& prepare) const {
  const Estimates x = prepare(exactly(hidden_states), true);
  Estimates result(x.rows(), x.cols());
  for (const Shard& shard : shards_of(experts, parallelism)) {
    const Range units = shard.intermediate;
    Estimates activated(routing.tokens() * routing.top_k(), units.count);
    for (Index expert = shard.experts.first; expert < shard.experts.end(); ++expert) {
      const std::vector<Index> slots = slots_of(routing, expert);
      if (slots.empty()) continue;
      scatter(activate(experts[expert], gather(x, slots, routing.top_k()), units), slots, 0,
              activated);
    }
    activated = prepare(std::move(activated), false);

    TopKSum sum(result.rows(), result.cols(), dtype_, numerics_);
    for (Index expert = shard.experts.first; expert < shard.experts.end(); ++expert) {
      const std::vector<Index> slots = slots_of(routing, expert);
      if (slots.empty()) continue;
      const std::vector<Estimates> slices = gemm_slices(
          gather(activated, slots, 1), cols_of(experts[expert].down, units), dtype_, numerics_);
      for (Index row = 0; const Index slot : slots) {
        sum.add(slot / routing.top_k(), routing.weights.cells()[slot], slices, row++);
      }
    }
    sum.add_total_to(result);
  }
  return result;
}

Estimates MoeReference::activate(const Expert& expert, const Estimates& x, Range units) const {
  const bool stored = numerics_.rounds_intermediates;
  Estimates activated = gemm(x, rows_of(expert.gate, units), dtype_, numerics_, stored);
  const Estimates up = gemm(x, rows_of(expert.up, units), dtype_, numerics_, stored);
  for (std::size_t i = 0; Estimate& cell : activated.cells()) {
    cell = silu_and_multiply(cell, up.cells()[i++], stored);
  }
  return activated;
}

}  // namespace qc
