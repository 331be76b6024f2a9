#pragma once

#include <string>

#include "references/formats/checkpoint.hpp"
#include "references/model/modules.hpp"

namespace qc {

/// Reads a layer's whole MoE block, and its router unless the caller has the routing. Throws
/// InputError unless the architecture is known, each tensor of the block was read, and each config
/// key that bears on it is understood.
MoeBlock read_moe_block(const Checkpoint& checkpoint, Index layer, bool with_router = true);

/// The names in a block of what only the router reads. Spaces part them.
inline constexpr std::string_view kRouterParts =
    "gate router gate_kernel router_bias moe_statics expert_bias e_score_correction_bias "
    "experts.e_score_correction_bias";

}  // namespace qc
