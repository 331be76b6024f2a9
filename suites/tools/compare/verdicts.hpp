// What only the whole model tells: which of two suspects is damaged, what is usual for its method,
// and which modules have traded places.
#pragma once

#include <vector>

#include "suites/tools/compare/outcome.hpp"
#include "suites/tools/compare/pairing.hpp"

namespace qc::compare {

/// Revises the outcomes, so that one has damage only if that is an error.
void weigh_outcomes(const Pairing& pairing, std::vector<Outcome>& outcomes);

}  // namespace qc::compare
