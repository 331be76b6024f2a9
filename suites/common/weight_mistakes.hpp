// Generic ways to misread a weight matrix.
#pragma once

#include <span>

#include "suites/common/misread_weights.hpp"

namespace qc {

/// The likelier come first.
std::span<const WeightMistake> weight_mistakes();

}  // namespace qc
