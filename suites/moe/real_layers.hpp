// Cases from the MoE layers of a checkpoint that the user gives.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "generators/cases/moe/case.hpp"
#include "generators/space/product_space.hpp"
#include "suites/harness/check/property.hpp"

namespace qc {

/// Evenly spread from the first to the last, where exclusions usually are. Higher tiers take more.
std::vector<Index> layers_to_check(const Checkpoint& checkpoint, Tier tier);

/// The parameter "checkpoint", as a path that a saved case can use from any folder.
ProductSpace::Axis checkpoint_axis(const Scope& scope);

/// The layer's scheme and sizes, without tokens.
MoeCase case_of(const MoeLayer& layer, Parallelism parallelism);

/// Reads a layer to send tokens through. Throws InputError if it holds placeholders, as a model
/// that was saved before it was initialized does: the units of each expert are then alike and round
/// alike, and a bound takes their errors to be independent.
MoeLayer layer_to_check(const Checkpoint& checkpoint, Index number);

/// What no declaration covers, so that an implementation may refuse the layer.
std::optional<std::string> objection_to(const Checkpoint& checkpoint, const MoeLayer& layer);

/// Throws Skip if the layer does not split over the case's ranks.
void require_even_split(const MoeCase& moe_case);

}  // namespace qc
