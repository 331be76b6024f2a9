// The misreadings of weights that come of a wrong index or a wrong loop.
#pragma once

#include <vector>

#include "suites/common/misread_weights.hpp"

namespace qc {

/// Scales, zero points or both are taken from another place in their tables.
std::vector<WeightMistake> table_mistakes();
/// Part of K is left out of the sum, or added twice.
std::vector<WeightMistake> loop_mistakes();

}  // namespace qc
