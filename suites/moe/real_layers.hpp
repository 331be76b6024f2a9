// Cases from the MoE layers of a checkpoint that the user gives.
#pragma once

#include <vector>

#include "generators/moe/case.hpp"
#include "generators/product_space.hpp"
#include "suites/harness/property.hpp"

namespace qc {

/// Evenly spread from the first to the last, where exclusions usually are. Higher tiers take more.
std::vector<Index> layers_to_check(const Checkpoint& checkpoint, Tier tier);

/// The parameter "checkpoint", as a path that a saved case can use from any folder.
ProductSpace::Axis checkpoint_axis(const Scope& scope);

/// The layer's scheme and sizes, without tokens.
MoeCase case_of(const MoeLayer& layer, Parallelism parallelism);

/// Throws Skip if the layer does not split over the case's ranks.
void require_even_split(const MoeCase& moe_case);

}  // namespace qc
