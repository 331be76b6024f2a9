#pragma once

#include <functional>
#include <vector>

#include "suites/tools/compare/outcome.hpp"
#include "suites/tools/compare/pairing.hpp"

namespace qc::compare {

/// Called from several threads, with the number of weights that were just compared.
using OnProgress = std::function<void(Index weights)>;

/// Reads every pair, and gives their outcomes in the same order. Each block of attention, or each
/// expert, is judged by itself. Sets the pairs' rotations.
std::vector<Outcome> compare_pairs(Pairing& pairing, const OnProgress& on_progress);

}  // namespace qc::compare
