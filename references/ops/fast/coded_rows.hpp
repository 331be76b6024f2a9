// Dequantizing for the fast products. It gives the same bits as WeightMatrix::dequantize_row.
#pragma once

#include <span>

#include "references/ops/fast/dot_products.hpp"
#include "references/quant/weight_matrix.hpp"

namespace qc {

/// Some columns of some rows of a matrix.
struct CodedBlock {
  std::span<const CodedRow> rows;
  Index group_size;
  Range cols;
  /// The levels that are wanted next lie this many bytes further on. It is 0 if none do.
  Index ahead;
};

/// Writes from the first column of `weights` on.
void dequantize(const CodedBlock& block, const StridedRows<double>& weights);

}  // namespace qc
