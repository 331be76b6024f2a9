#include "generators/matrix_maker.hpp"

#include <algorithm>
#include <cmath>

namespace qc {

double typical_weight(Index cols) {
  return 1 / std::sqrt(static_cast<double>(cols));
}

MatrixMaker::MatrixMaker(const Scheme& scheme, DType dtype, Random random)
    : scheme_(scheme),
      dtype_(dtype),
      random_(random.fork("weights")),
      map_random_(random.fork("group map")),
      encoder_(encoder_of(scheme.layout)),
      codes_(encoder_.code_book(scheme, dtype)),
      raised_level_(codes_.levels[codes_.levels.size() * 3 / 4]) {}

QuantizedMatrix MatrixMaker::dense(Index rows, Index cols) {
  return drawn_from(codes_.levels, rows, cols);
}

QuantizedMatrix MatrixMaker::extreme(Index rows, Index cols) {
  return drawn_from({codes_.levels.front(), codes_.levels.back()}, rows, cols);
}

QuantizedMatrix MatrixMaker::constant(Index rows, Index cols) {
  QuantizedMatrix matrix = blank(rows, cols);
  std::ranges::fill(matrix.levels.cells(), raised_level_);
  for (double& scale : matrix.scales.cells()) {
    scale = scale_near(typical_weight(cols) / (raised_level_ - codes_.zero));
  }
  return matrix;
}

QuantizedMatrix MatrixMaker::selector(Index rows, Index cols, double magnitude,
                                      const std::function<std::optional<Index>(Index)>& column_of) {
  QuantizedMatrix matrix = blank(rows, cols);
  // Empty groups get no scale, or the offset form's residue there would widen the bound.
  std::ranges::fill(matrix.scales.cells(), encoder_.storable_scale(0, dtype_));
  for (Index row = 0; row < rows; ++row) {
    const std::optional<Index> col = column_of(row);
    if (!col) continue;
    matrix.levels(row, *col) = raised_level_;
    matrix.scales(matrix.block_of(row), matrix.group_map[*col]) =
        scale_near(magnitude / (raised_level_ - codes_.zero));
  }
  return matrix;
}

QuantizedMatrix MatrixMaker::blank(Index rows, Index cols) const {
  QuantizedMatrix matrix(scheme_, rows, cols);
  std::ranges::fill(matrix.levels.cells(), codes_.zero);
  std::ranges::fill(matrix.zeros.cells(), codes_.zero);
  if (scheme_.act_order) {
    const std::vector<Index> runs = matrix.group_map;
    std::ranges::transform(map_random_.fork("width", cols).permutation(cols),
                           matrix.group_map.begin(), [&](Index col) { return runs[col]; });
  }
  return matrix;
}

QuantizedMatrix MatrixMaker::drawn_from(const std::vector<float>& levels, Index rows, Index cols) {
  QuantizedMatrix matrix = blank(rows, cols);
  const auto any_level = [&] { return levels[random_.below(std::ssize(levels))]; };
  std::ranges::generate(matrix.levels.cells(), any_level);
  if (!scheme_.symmetric) std::ranges::generate(matrix.zeros.cells(), any_level);

  double variance = 0;
  for (const float level : levels)
    variance += static_cast<double>(level - codes_.zero) * (level - codes_.zero);
  variance *= (scheme_.symmetric ? 1.0 : 2.0) / static_cast<double>(levels.size());
  for (double& scale : matrix.scales.cells())
    scale = scale_near(typical_weight(cols) / std::sqrt(variance));
  return matrix;
}

double MatrixMaker::scale_near(double typical) {
  return encoder_.storable_scale(typical * random_.uniform(0.5, 2), dtype_);
}

}  // namespace qc
