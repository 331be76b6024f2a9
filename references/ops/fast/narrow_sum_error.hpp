#pragma once

#include "references/ops/fast/input_rows.hpp"

namespace qc {

/// Adds what the FP8 accumulator of NVIDIA's Ada and Hopper loses, for one row `x` of activations
/// and each row of a panel's `weights`. It sums `width` products before it moves to float32.
///
/// A step aligns 16 or 32 products and the running sum to the largest exponent among them, and cuts
/// each to 13 fraction bits. docs/judging.md derives the bound.
void add_narrow_sum_error(InputRow x, const Grid<double>& weights, Index width, EstimateRun& run);

}  // namespace qc
