// Norms and biases, which no method rounds.
#pragma once

#include "suites/tools/compare/outcome.hpp"

namespace qc::compare {

/// Twice the rounding of bfloat16.
inline constexpr float kVectorRounding = 0x1p-7F;

/// Whether every value is within that share of the expected one.
bool is_near(const Values& stored, const Values& expected, float share);

/// Takes any change for damage. Whether smoothing accounts for it is decided later.
Outcome compare_vectors(const Values& stored, const Values& original);

}  // namespace qc::compare
