#include "generators/weights/quantized_matrix.hpp"

namespace qc {

QuantizedMatrix::QuantizedMatrix(Scheme quantization, Index row_count, Index col_count)
    : WeightMatrix(row_count, col_count),
      scheme(std::move(quantization)),
      levels(row_count, col_count),
      group_map(col_count) {
  const Index width = scheme.weights.group_size == 0 ? cols() : scheme.weights.group_size;
  scales = {scheme.weights.blocks_in(rows()), scheme.weights.groups_in(cols())};
  zeros = {scales.rows(), scales.cols()};
  for (Index col = 0; col < cols(); ++col) group_map[col] = col / width;
}

void QuantizedMatrix::dequantize_row(Index row, std::span<double> values) const {
  const Index block = block_of(row);
  for (Index col = 0; col < cols(); ++col) {
    values[col] = scales(block, group_map[col]) * (levels(row, col) - zeros(block, group_map[col]));
  }
}

}  // namespace qc
