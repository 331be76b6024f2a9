#pragma once

#include <vector>

#include "generators/weights/levels.hpp"
#include "references/quant/scheme.hpp"
#include "references/quant/weight_matrix.hpp"

namespace qc {

/// The logical values of a quantized matrix, before any layout: weight = scale * (level - zero).
/// Expected answers come from these, never from decoding what an encoder wrote.
class QuantizedMatrix final : public WeightMatrix {
 public:
  /// All zero, with groups that are runs of columns.
  QuantizedMatrix(Scheme quantization, Index row_count, Index col_count);

  Index groups() const { return scales.cols(); }
  /// The row of `scales` and `zeros` that serves a row of weights.
  Index block_of(Index row) const {
    return scheme.weights.block_rows == 0 ? 0 : row / scheme.weights.block_rows;
  }
  float zero_at(Index row, Index col) const { return zeros(block_of(row), group_map[col]); }

  void dequantize_row(Index row, std::span<double> values) const override;
  Index group_of(Index col) const override { return group_map[col]; }
  Group group_at(Index row, Index group) const override {
    return {scales(block_of(row), group), zeros(block_of(row), group),
            scheme.weights.element == Element::kInteger ? scheme.weights.bits : 0};
  }
  Index coded_group_size() const override;
  void read_coded(Index row, CodedRow& coded) const override;

  Scheme scheme;
  /// What each code stands for: the unsigned code of an integer layout, or a small float's value.
  Levels levels;
  /// [blocks of rows, groups of columns]
  Grid<double> scales;
  Grid<float> zeros;
  std::vector<Index> group_map;
  /// A factor of every scale, which some layouts store apart.
  double matrix_scale = 1;
  bool float_codes = false;
};

}  // namespace qc
