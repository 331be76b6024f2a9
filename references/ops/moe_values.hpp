#pragma once

#include <span>

#include "references/ops/router.hpp"

namespace qc {

/// The values of moe_forward, without the bound and its cost.
Grid<double> moe_values(std::span<const Expert> experts, const Grid<double>& hidden_states,
                        const Routing& routing);

}  // namespace qc
