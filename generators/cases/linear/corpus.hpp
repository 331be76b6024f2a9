// The corpus on which gfx1100's WMMA path was accepted: two types of weights, three of activations,
// and forty shapes of real models. golden/vectors/gguf/corpus.json pins each case and its data.
#pragma once

#include <memory>
#include <vector>

#include "generators/cases/linear/block_matmul.hpp"
#include "generators/space/case_space.hpp"

namespace qc {

/// All 240, the cheapest shapes first.
std::vector<Params> corpus_cases();

/// Its data is the same at every seed.
MatmulCase corpus_case(const Params& params);

/// With this many in the quick tier, the full tier has room for all.
inline constexpr Index kQuickCorpusCases = 4;

/// The tier's shapes, in turn, of the cases that `wanted` accepts. Null if there are none.
std::unique_ptr<CaseSpace> corpus_space(Tier tier,
                                        const std::function<bool(const Params&)>& wanted);

}  // namespace qc
