// The mixture-of-experts path and each of its stages. A "slot" is one of a token's top-k choices:
// row token * top_k + choice of the tensors between the two GEMMs.
#pragma once

#include <span>
#include <vector>

#include "references/bounds/numerics.hpp"
#include "references/model/modules.hpp"
#include "references/ops/router.hpp"

namespace qc {

/// Tensor parallelism splits the intermediate size; expert parallelism splits the experts.
struct Parallelism {
  Index tp = 1;
  Index ep = 1;

  Index ranks() const { return tp * ep; }
  bool operator==(const Parallelism&) const = default;
};

/// What one rank holds.
struct Shard {
  Index tp_rank;
  Index ep_rank;
  Range experts;
  Range intermediate;
};

/// Experts go to ranks in order; where they do not divide, the first ranks take one more.
std::vector<Shard> shards_of(std::span<const Expert> experts, Parallelism parallelism);

class MoeReference {
 public:
  /// `dtype` is that of the activations and the output.
  MoeReference(DType dtype, const Numerics& numerics) : dtype_(dtype), numerics_(numerics) {}

  /// The whole path: [tokens, hidden], summed exactly over the ranks' rounded outputs. The first
  /// tensor-parallel rank adds the bias of down. All experts quantize their inputs as the first
  /// does.
  Estimates forward(std::span<const Expert> experts, const Grid<double>& hidden_states,
                    const Routing& routing, Parallelism parallelism = {}) const;

  /// The first GEMM: [slots, 2 * intermediate], gate then up. Zero for another rank's experts.
  Estimates gate_up(std::span<const Expert> experts, const Grid<double>& hidden_states,
                    const Routing& routing, const Shard& shard) const;
  /// [rows, 2 * intermediate], or half as wide without a gate, to [rows, intermediate].
  Estimates activation(const Grid<double>& gate_up, const Activation& kind = {}) const;
  /// The second GEMM: [slots, intermediate] to [slots, hidden], without router weights.
  Estimates down(std::span<const Expert> experts, const Grid<double>& activated,
                 const Routing& routing, const Shard& shard) const;
  /// The weighted top-k sum: [slots, hidden] to [tokens, hidden].
  Estimates reduce(const Grid<double>& expert_outputs, const Grid<double>& weights) const;

 private:
  Estimate activate_unit(const Activation& kind, const Estimate& gate, const Estimate& up,
                         bool stored) const;

  DType dtype_;
  Numerics numerics_;
};

/// The values of MoeReference::forward alone, at less than half the cost.
Grid<double> moe_values(std::span<const Expert> experts, const Grid<double>& hidden_states,
                        const Routing& routing);

}  // namespace qc
