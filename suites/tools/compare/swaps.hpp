#pragma once

#include <vector>

#include "suites/tools/compare/outcome.hpp"
#include "suites/tools/compare/pairing.hpp"

namespace qc::compare {

/// Of the matrices that differ for no known cause, finds those that hold another's weights: one of
/// the same layer, or the same one of another layer.
void find_swaps(const std::vector<Pair>& pairs, std::vector<Outcome>& outcomes);

}  // namespace qc::compare
