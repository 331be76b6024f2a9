#include "references/ops/gpt_oss.hpp"

#include <cmath>

#include "references/ops/activation.hpp"
#include "references/ops/gemm.hpp"

namespace qc {
namespace {

/// The tokens of one expert on one rank.
class ExpertPass {
 public:
  ExpertPass(const Expert& expert, const Shard& shard, DType dtype, const Numerics& numerics)
      : expert_(expert),
        shard_(shard),
        dtype_(dtype),
        numerics_(numerics),
        store_(numerics.store(dtype)) {}

  /// The slices of K of the down projection, then its bias.
  std::vector<Estimates> output_terms(const Estimates& x) const {
    const GptOssTerms& terms = *expert_.gpt_oss;
    const Range units = shard_.intermediate;
    const Range hidden{0, expert_.hidden()};
    const auto gates = terms_of(x, {*expert_.gate, units, hidden}, terms.gate_bias);
    const auto ups = terms_of(x, {*expert_.up, units, hidden}, terms.up_bias);
    Estimates activated(x.rows(), units.count);
    for (Index row = 0; row < x.rows(); ++row) {
      for (Index unit = 0; unit < units.count; ++unit)
        activated(row, unit) = activation(total(gates, row, unit), total(ups, row, unit));
    }
    return terms_of(activated, {*expert_.down, hidden, units},
                    shard_.tp_rank == 0 ? terms.down_bias : std::vector<double>(hidden.count));
  }

  /// One element of a projection with its bias.
  Estimate total(const std::vector<Estimates>& terms, Index row, Index col) const {
    if (numerics_.splits_k) return sum_of_slices(terms, row, col, dtype_, numerics_, true);
    const Estimate product = step(terms.front()(row, col));
    Estimate sum = product + terms.back()(row, col);
    sum.add_error(kUnitRoundoff * (std::abs(product.value) + std::abs(sum.value)));
    return numerics_.rounds_intermediates ? store_(sum) : sum;
  }

 private:
  std::vector<Estimates> terms_of(const Estimates& x, const WeightBlock& weights,
                                  const std::vector<double>& bias) const {
    std::vector<Estimates> terms = gemm_slices(x, weights, dtype_, numerics_);
    Estimates& last = terms.emplace_back(x.rows(), weights.rows.count);
    for (Index i = 0; Estimate& cell : last.cells())
      cell.value = bias[weights.rows.first + i++ % weights.rows.count];
    return terms;
  }

  Estimate step(const Estimate& x) const { return numerics_.rounds_every_step ? store_(x) : x; }

  Estimate activation(const Estimate& gate, const Estimate& up) const {
    const Estimate product = gpt_oss_activated(expert_.gpt_oss->limit, gate, up, dtype_, numerics_);
    return numerics_.rounds_intermediates ? store_(product) : product;
  }

  const Expert& expert_;
  const Shard& shard_;
  DType dtype_;
  const Numerics& numerics_;
  Rounding store_;
};

/// One rank's weighted sum over experts: of every term as it comes, and of whole expert outputs.
struct RankSums {
  Grid<UnorderedSum> of_terms;
  Grid<UnorderedSum> of_outputs;
};

void add_expert(const ExpertPass& pass, const Grid<double>& hidden_states, const Routing& routing,
                Index expert, const Rounding& partial, const Rounding& per_step, RankSums& sums) {
  std::vector<Index> slots;
  for (Index slot = 0; slot < routing.tokens() * routing.top_k(); ++slot) {
    if (routing.experts.cells()[slot] == expert) slots.push_back(slot);
  }
  if (slots.empty()) return;
  Estimates x(std::ssize(slots), hidden_states.cols());
  for (Index i = 0; Estimate& cell : x.cells()) {
    cell.value = hidden_states(slots[i / x.cols()] / routing.top_k(), i % x.cols());
    ++i;
  }
  const std::vector<Estimates> terms = pass.output_terms(x);
  for (Index row = 0; row < x.rows(); ++row) {
    const Index token = slots[row] / routing.top_k();
    const Estimate weight{routing.weights.cells()[slots[row]]};
    for (Index col = 0; col < x.cols(); ++col) {
      for (const Estimates& term : terms)
        sums.of_terms(token, col).add(term(row, col) * weight, partial);
      sums.of_outputs(token, col).add(pass.total(terms, row, col) * per_step(weight), per_step);
    }
  }
}

Estimates gpt_oss_forward(std::span<const Expert> experts, const Grid<double>& hidden_states,
                          const Routing& routing, Parallelism parallelism, DType dtype,
                          const Numerics& numerics) {
  const Rounding store = numerics.store(dtype);
  const Rounding partial = numerics.partial_sum(dtype);
  Estimates result(hidden_states.rows(), hidden_states.cols());
  for (const Shard& shard : shards_of(experts, parallelism)) {
    RankSums sums{{result.rows(), result.cols()}, {result.rows(), result.cols()}};
    for (Index expert = shard.experts.first; expert < shard.experts.end(); ++expert) {
      add_expert({experts[expert], shard, dtype, numerics}, hidden_states, routing, expert, partial,
                 store, sums);
    }
    for (std::size_t i = 0; Estimate& cell : result.cells()) {
      Estimate total = sums.of_terms.cells()[i].total(partial);
      if (!numerics.splits_k) total = store(total);
      if (numerics.rounds_every_step)
        total = either(total, sums.of_outputs.cells()[i].total(store));
      cell = cell + total;
      ++i;
    }
  }
  return result;
}

}  // namespace

Estimates moe_forward(std::span<const Expert> experts, const Grid<double>& hidden_states,
                      const Routing& routing, Parallelism parallelism, DType dtype,
                      const Numerics& numerics) {
  if (experts.front().gpt_oss)
    return gpt_oss_forward(experts, hidden_states, routing, parallelism, dtype, numerics);
  return MoeReference(dtype, numerics).forward(experts, hidden_states, routing, parallelism);
}

}  // namespace qc
