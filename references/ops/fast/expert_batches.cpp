#include "references/ops/fast/expert_batches.hpp"

#include "references/base/parallel.hpp"
#include "references/ops/fast/panel.hpp"

namespace qc {

ExpertBatches::ExpertBatches(const Routing& routing, Range experts) {
  std::vector<std::vector<Index>> slots_of(experts.count);
  for (Index slot = 0; const Index expert : routing.experts.cells()) {
    if (experts.contains(expert)) slots_of[expert - experts.first].push_back(slot);
    ++slot;
  }
  for (Index expert = experts.first; const std::vector<Index>& slots : slots_of) {
    for (const Range batch : batches_of(std::ssize(slots)))
      batches_.push_back({expert, {slots.begin() + batch.first, slots.begin() + batch.end()}});
    ++expert;
  }
}

void ExpertBatches::for_each(Index outputs, Index inputs,
                             const std::function<void(const ExpertBatch&, Range)>& task) const {
  in_parallel({std::ssize(batches_), outputs, kPanelRows, cost(outputs * inputs)},
              [&](Index batch, Range part) { task(batches_[batch], part); });
}

void ExpertBatches::for_each_part(Index outputs, Index inputs, Index widest,
                                  const std::function<void(Range)>& task) const {
  in_parallel({1, outputs, kPanelRows, cost(outputs * inputs), widest},
              [&](Index, Range part) { task(part); });
}

Index ExpertBatches::cost(Index weights) const {
  Index total = 0;
  for (const ExpertBatch& batch : batches_)
    total += cost_of_product(std::ssize(batch.slots), weights);
  return total;
}

}  // namespace qc
