#include "references/ops/moe_forward.hpp"

#include <cmath>

#include "references/ops/fast/expert_batches.hpp"
#include "references/ops/fast/gemm_runs.hpp"

namespace qc {
namespace {

Grid<double> project(const Grid<double>& x, const WeightMatrix& weights, Range outputs) {
  return gemm_values(x, {weights, outputs, {0, weights.cols()}});
}

}  // namespace

Estimates moe_forward(std::span<const Expert> experts, const Grid<double>& hidden_states,
                      const Routing& routing, Parallelism parallelism, DType dtype,
                      const Numerics& numerics) {
  return MoeReference(dtype, numerics).forward(experts, hidden_states, routing, parallelism);
}

Grid<double> moe_values(std::span<const Expert> experts, const Grid<double>& hidden_states,
                        const Routing& routing) {
  if (experts.front().gpt_oss || experts.front().activation != Activation{})
    return values_of(moe_forward(experts, hidden_states, routing, {}, DType::kF32, {}));
  const ExpertBatches batches(routing, {0, std::ssize(experts)});
  const Index hidden = hidden_states.cols();
  Grid<double> inner(routing.tokens() * routing.top_k(), experts.front().intermediate());
  batches.for_each(inner.cols(), 2 * hidden, [&](const ExpertBatch& batch, Range units) {
    const Expert& expert = experts[batch.expert];
    const Grid<double> x = batch.gather(hidden_states, routing.top_k());
    const Grid<double> gate = project(x, *expert.gate, units);
    Grid<double> up = project(x, *expert.up, units);
    for (std::size_t i = 0; const double g : gate.cells())
      up.cells()[i++] *= g / (1 + std::exp(-g));
    batch.scatter(up, units.first, inner);
  });

  Grid<double> result(routing.tokens(), hidden);
  batches.for_each_part(hidden, inner.cols(), [&](Range channels) {
    for (const ExpertBatch& batch : batches.all()) {
      const Grid<double> outputs =
          project(batch.gather(inner), *experts[batch.expert].down, channels);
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
