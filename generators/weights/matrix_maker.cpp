#include "generators/weights/matrix_maker.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "generators/layouts/global_scales.hpp"

namespace qc {
namespace {

/// A matrix scale puts the scales of dense groups near the top of E4M3, as real ones are.
constexpr double kMatrixScaleDivisor = 128;

float raised_level_of(const CodeBook& codes) {
  if (!codes.floats) return codes.levels[codes.levels.size() * 3 / 4];
  return *std::ranges::lower_bound(codes.levels, codes.levels.back() / 4);
}

}  // namespace

double typical_weight(Index cols) {
  return 1 / std::sqrt(static_cast<double>(cols));
}

MatrixBytes bytes_of_matrix(const Scheme& scheme, DType dtype, Index weights) {
  // Only its encoder knows what a layout stores, so it is given a sample, much smaller than the
  // matrix where that can be.
  const Index unit = natural_size_unit(scheme);
  const Index side = ceil_div(weights > Index{1} << 20 ? 512 : 32, unit) * unit;
  const QuantizedMatrix sample = MatrixMaker(scheme, dtype, Random(0)).dense(side, side);
  Index stored = 0;
  for (const auto& [suffix, tensor] : encoder_of(scheme.layout).encode(sample, dtype))
    stored += tensor.size_in_bytes();
  const Index logical = side * side * (scheme.quantized() ? 1 : 2) +
                        std::ssize(sample.scales.cells()) * Index{sizeof(double) + sizeof(float)};
  // Far past any machine, and short of an overflow.
  const Index samples = ceil_div(std::min(weights, Index{1} << 40), side * side);
  return {samples * logical, samples * stored};
}

MatrixMaker::MatrixMaker(const Scheme& scheme, DType dtype, Random random)
    : scheme_(scheme),
      dtype_(dtype),
      random_(random.fork("weights")),
      map_random_(random.fork("group map")),
      encoder_(encoder_of(scheme.layout)),
      codes_(encoder_.code_book(scheme, dtype)),
      raised_level_(raised_level_of(codes_)) {}

QuantizedMatrix MatrixMaker::dense(Index rows, Index cols) {
  return drawn_from(codes_.levels, rows, cols);
}

QuantizedMatrix MatrixMaker::extreme(Index rows, Index cols) {
  return drawn_from({codes_.levels.front(), codes_.levels.back()}, rows, cols);
}

QuantizedMatrix MatrixMaker::constant(Index rows, Index cols) {
  QuantizedMatrix matrix = blank(rows, cols);
  matrix.levels = {rows, cols, raised_level_};
  for (double& scale : matrix.scales.cells()) {
    scale = scale_near(typical_weight(cols) / (raised_level_ - codes_.zero), matrix);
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
    matrix.levels.set(row, *col, raised_level_);
    matrix.scales(matrix.block_of(row), matrix.group_map[*col]) =
        scale_near(magnitude / (raised_level_ - codes_.zero), matrix);
  }
  return matrix;
}

QuantizedMatrix MatrixMaker::blank(Index rows, Index cols) const {
  QuantizedMatrix matrix(scheme_, rows, cols);
  matrix.levels = {rows, cols, codes_.zero};
  std::ranges::fill(matrix.zeros.cells(), codes_.zero);
  matrix.float_codes = codes_.floats;
  if (encoder_.has_matrix_scale) {
    const double factor = map_random_.fork("matrix scale", cols).uniform(0.5, 2);
    matrix.matrix_scale = storable_global_scale(
        scheme_, round_to(DType::kBF16, factor * typical_weight(cols) / kMatrixScaleDivisor));
  }
  if (scheme_.act_order) {
    const std::vector<Index> runs = matrix.group_map;
    std::ranges::transform(map_random_.fork("width", cols).permutation(cols),
                           matrix.group_map.begin(), [&](Index col) { return runs[col]; });
  }
  return matrix;
}

QuantizedMatrix MatrixMaker::drawn_from(const std::vector<float>& levels, Index rows, Index cols) {
  QuantizedMatrix matrix = blank(rows, cols);
  const auto any_place = [&, count = std::ssize(levels)](Index) { return random_.below(count); };
  matrix.levels = {rows, cols, levels, any_place};
  if (!scheme_.weights.symmetric) {
    std::ranges::generate(matrix.zeros.cells(),
                          [&] { return std::max(levels[any_place(0)], codes_.lowest_zero); });
  }

  double variance = 0;
  for (const float level : levels)
    variance += static_cast<double>(level - codes_.zero) * (level - codes_.zero);
  variance *= (scheme_.weights.symmetric ? 1.0 : 2.0) / static_cast<double>(levels.size());
  for (double& scale : matrix.scales.cells())
    scale = scale_near(typical_weight(cols) / std::sqrt(variance), matrix);
  return matrix;
}

double MatrixMaker::scale_near(double typical, const QuantizedMatrix& matrix) {
  double scale = typical * random_.uniform(0.5, 2);
  if (scheme_.weights.block_rows == 0) {
    // Engines requantize fused projections to the largest of their scales. Scales that are a power
    // of two apart make that exact.
    const double significand = map_random_.fork("significand").uniform(1, 2);
    scale = significand * power_of_two(exponent_of(scale / significand * std::numbers::sqrt2));
  }
  return matrix.matrix_scale * encoder_.storable_scale(scale / matrix.matrix_scale, dtype_);
}

}  // namespace qc
