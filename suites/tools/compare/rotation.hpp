// Models whose config declares that their weights were rotated.
#pragma once

#include <span>

#include "suites/tools/compare/pairing.hpp"
#include "suites/tools/compare/smoothing.hpp"

namespace qc::compare {

/// Gives the modules of each role the Hadamard rotation that brings a few of them nearest to the
/// stored weights. A random or a learned rotation is not found.
void choose_rotations(Pairing& pairing);

/// A matrix's size as a share of the original's, which no rotation changes, under the factors that
/// bring it nearest to 1.
double relative_size(const Pair& pair, std::span<const InputFactors> candidates);

}  // namespace qc::compare
