#pragma once

#include <span>

#include "references/ops/moe.hpp"

namespace qc {

/// MoeReference::forward, also for experts that have GptOssTerms. Of tensor-parallel ranks, the
/// first adds the bias of their down projection.
Estimates moe_forward(std::span<const Expert> experts, const Grid<double>& hidden_states,
                      const Routing& routing, Parallelism parallelism, DType dtype,
                      const Numerics& numerics);

}  // namespace qc
