#include "references/ops/top_k_sum.hpp"

#include <algorithm>

#include "references/ops/fast/gemm_runs.hpp"

namespace qc {

TopKSum::TopKSum(Index tokens, Range channels, DType dtype, const Numerics& numerics)
    : channels_(channels),
      dtype_(dtype),
      numerics_(numerics),
      partial_(numerics.partial_sum(dtype)),
      store_(numerics.store(dtype)),
      fused_(ceil_div(channels.count, kRunLength), tokens),
      stepwise_(numerics.rounds_every_step ? fused_.rows() : 0, tokens) {}

void TopKSum::add(Index token, Index first_channel, double weight,
                  std::span<const EstimateRun> terms) {
  const Index run = (first_channel - channels_.first) / kRunLength;
  const Estimate factor{weight};
  for (const EstimateRun& term : terms) fused_(run, token).add(term * factor, partial_);
  if (!numerics_.rounds_every_step) return;
  const EstimateRun output = sum_of_terms(terms, dtype_, numerics_, true);
  stepwise_(run, token).add(output * store_(factor), store_);
}

void TopKSum::add_total_to(Estimates& result) const {
  for (Index run = 0; run < fused_.rows(); ++run) {
    const Index first = channels_.first + run * kRunLength;
    for (Index token = 0; token < fused_.cols(); ++token) {
      EstimateRun fused = fused_(run, token).total(partial_);
      if (!numerics_.splits_k) fused = rounded(fused, store_);
      const EstimateRun stepwise =
          numerics_.rounds_every_step ? stepwise_(run, token).total(store_) : fused;
      for (Index lane = 0; lane < std::min(kRunLength, channels_.end() - first); ++lane) {
        Estimate& cell = result(token, first + lane);
        cell = cell + either(fused.at(lane), stepwise.at(lane));
      }
    }
  }
}

}  // namespace qc
