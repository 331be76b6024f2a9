// A whole MoE layer, with its bound and without.
#pragma once

#include <span>

#include "references/ops/moe.hpp"

namespace qc {

/// MoeReference::forward. Of tensor-parallel ranks, the first adds the down projection's bias.
Estimates moe_forward(std::span<const Expert> experts, const Grid<double>& hidden_states,
                      const Routing& routing, Parallelism parallelism, DType dtype,
                      const Numerics& numerics);

/// Its values alone, at less than half the cost.
Grid<double> moe_values(std::span<const Expert> experts, const Grid<double>& hidden_states,
                        const Routing& routing);

}  // namespace qc
