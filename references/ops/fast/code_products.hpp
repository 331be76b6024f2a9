// The innermost loop of a product with integer codes.
#pragma once

#include <span>

#include "references/ops/fast/digits.hpp"

namespace qc {

/// Stretches and groups must begin and end at multiples of this in the matrix.
inline constexpr Index kCodeStep = 8;

/// sums += x · weightsᵀ, for a panel that has packed codes. Each sum depends on its own two rows
/// alone.
void add_code_products(const InputDigits& x, std::span<const Stretch> stretches, const Panel& panel,
                       const PanelSums& sums);

}  // namespace qc
