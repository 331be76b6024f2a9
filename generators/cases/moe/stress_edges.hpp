// The classes of MoE cases that are not small and mild. Each is aimed at, since chance finds none.
#pragma once

#include "generators/cases/moe/edges.hpp"
#include "generators/space/case_space.hpp"
#include "references/bounds/numerics.hpp"

namespace qc {

/// Exact data in each layout and format of activations, with a token for every expert.
std::vector<MoeEdge> exact_edges(const MoeSupport& support);

/// One size large at a time, on each side of each power of two. Without `every_size`, only the
/// largest of each.
std::vector<MoeEdge> large_size_edges(const MoeSupport& support, Tier tier, bool every_size,
                                      const Numerics& numerics);

/// Outliers, wide router weights, and tokens, gates and scales far from 1.
std::vector<MoeEdge> magnitude_edges(const MoeSupport& support);

}  // namespace qc
