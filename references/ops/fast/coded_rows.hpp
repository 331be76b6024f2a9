// Dequantizing for the fast products. It gives the same bits as WeightMatrix::dequantize_row.
#pragma once

#include <span>

#include "references/ops/fast/dot_products.hpp"
#include "references/quant/weight_matrix.hpp"

namespace qc {

/// Writes the weights of some columns of each row, from the first column of `weights` on. The
/// levels that lie `ahead` bytes further on are fetched into the cache.
void dequantize(std::span<const CodedRow> rows, Index group_size, Range cols, Index ahead,
                const StridedRows<double>& weights);

}  // namespace qc
