#pragma once

#include "generators/cases/moe/block.hpp"
#include "suites/common/real_size_property.hpp"

namespace qc {

/// A block around `layer` that is as like a real model's as one of these architectures can state.
/// The shared experts' width is a multiple of `unit`. Adds a sentence for each part that differs.
/// Throws Skip if no architecture takes the layer.
BlockCase block_like(const RealBlock& own, const MoeCase& layer, const Words& families, Index unit,
                     Words& substitutions);

}  // namespace qc
