#include "generators/weights/quantized_matrix.hpp"

#include <algorithm>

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

Index QuantizedMatrix::coded_group_size() const {
  const Index width = scheme.weights.group_size == 0 ? cols() : scheme.weights.group_size;
  for (Index first = 0, group = 0; first < cols(); first += width, ++group) {
    const auto run = std::span(group_map).subspan(first, std::min(width, cols() - first));
    if (std::ranges::count(run, group) != std::ssize(run)) return 0;
  }
  return width;
}

void QuantizedMatrix::read_coded(Index row, CodedRow& coded) const {
  const Index block = block_of(row);
  const std::span<const std::uint8_t> codes = levels.row_of_bytes(row);
  const auto is_whole = [](float zero) {
    return zero == static_cast<float>(static_cast<int>(zero));
  };
  if (!codes.empty() && std::ranges::all_of(zeros.row(block), is_whole)) {
    coded.type = CodedRow::Levels::kBytes;
    coded.levels = std::as_bytes(codes).data();
  } else {
    coded.gathered.resize(cols() * sizeof(float));
    levels.read_row(row, {reinterpret_cast<float*>(coded.gathered.data()),
                          coded.gathered.size() / sizeof(float)});
    coded.type = CodedRow::Levels::kFloats;
    coded.levels = coded.gathered.data();
  }
  coded.scales.assign(scales.row(block).begin(), scales.row(block).end());
  coded.zero_points.assign(zeros.row(block).begin(), zeros.row(block).end());
}

}  // namespace qc
