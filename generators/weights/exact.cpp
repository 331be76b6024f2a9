#include "generators/weights/exact.hpp"

#include <algorithm>
#include <cmath>

#include "generators/layouts/encoder.hpp"

namespace qc {
namespace {

/// The levels that lie a whole number of steps from a zero point, but not at it.
std::vector<float> levels_near(const CodeBook& book, float zero, Index largest) {
  std::vector<float> levels;
  for (Index steps = -largest; steps <= largest; ++steps) {
    const float level = zero + static_cast<float>(steps);
    if (steps != 0 && std::ranges::binary_search(book.levels, level)) levels.push_back(level);
  }
  return levels;
}

class PlainValues final : public WeightMatrix {
 public:
  explicit PlainValues(SharedWeights weights)
      : WeightMatrix(weights->rows(), weights->cols()), weights_(std::move(weights)) {}

  void dequantize_row(Index row, std::span<double> values) const override {
    weights_->dequantize_row(row, values);
  }

 private:
  SharedWeights weights_;
};

}  // namespace

bool can_be_exact(const Scheme& scheme, DType dtype) {
  const Encoder& encoder = encoder_of(scheme.layout);
  return encoder.expert_storage != ExpertStorage::kStacked &&
         encoder.storable_scale(1, dtype) == 1 && encoder.storable_scale(2, dtype) == 2;
}

QuantizedMatrix sparse_matrix(const Scheme& scheme, DType dtype, Index rows, Index cols,
                              const SparseRows& pattern, Random random) {
  const Encoder& encoder = encoder_of(scheme.layout);
  const CodeBook book = encoder.code_book(scheme, dtype);
  QuantizedMatrix matrix(scheme, rows, cols);
  matrix.float_codes = book.floats;
  if (encoder.has_matrix_scale) matrix.matrix_scale = pattern.unit;
  // Fused projections share their group map, so it follows from the width alone.
  if (scheme.act_order) {
    const std::vector<Index> runs = matrix.group_map;
    std::ranges::transform(Random(cols).permutation(cols), matrix.group_map.begin(),
                           [&](Index col) { return runs[col]; });
  }
  for (double& scale : matrix.scales.cells())
    scale = pattern.unit * static_cast<double>(pattern.two_scales ? 1 + random.below(2) : 1);
  // A zero point has a level on either side.
  for (float& zero : matrix.zeros.cells())
    zero = scheme.weights.symmetric ? book.zero
                                    : book.levels[1 + random.below(std::ssize(book.levels) - 2)];

  const Index strata = std::min(pattern.per_row, cols);
  const Index shift = random.below(cols);
  for (Index row = 0; row < rows; ++row) {
    for (Index col = 0; col < cols; ++col) matrix.levels.set(row, col, matrix.zero_at(row, col));
    if (pattern.only_column >= 0) {
      matrix.levels.set(row, pattern.only_column, matrix.zero_at(row, pattern.only_column) + 1);
      continue;
    }
    for (Index stratum = 0; stratum < strata; ++stratum) {
      const Index first = stratum * cols / strata;
      const Index width = (stratum + 1) * cols / strata - first;
      // The rows take turns along a stratum. The first row reaches the very last column.
      const Index place =
          (row == 0 ? width - 1 : shift + row * std::max<Index>(width / rows, 1)) % width;
      const Index col = first + place;
      const std::vector<float> near = levels_near(book, matrix.levels(row, col), pattern.largest);
      matrix.levels.set(row, col, near[random.below(std::ssize(near))]);
    }
  }
  return matrix;
}

SharedWeights with_exact_zero_points(SharedWeights weights) {
  return std::make_shared<PlainValues>(std::move(weights));
}

InputScale exact_input_scale(const ActivationQuantization& activations, double magnitude) {
  constexpr double kCode = 16;
  constexpr double kZeroPoint = -21;
  return {magnitude / kCode, activations.symmetric ? 0 : kZeroPoint};
}

bool stays_exact(const Numerics& numerics, const std::optional<Quantizer>& quantizer,
                 double magnitude) {
  if (numerics.truncating_accumulator || numerics.narrow_sum_width != 0) return false;
  if (!quantizer) return true;
  if (numerics.rounds_scales) return false;
  Estimates both(1, 2, {magnitude});
  both(0, 1).value = -magnitude;
  const Estimates results = quantizer->round_trip(both);
  return std::ranges::all_of(results.cells(), [&](const Estimate& result) {
    return std::abs(std::abs(result.value) - magnitude) + result.worst <
           64 * kUnitRoundoff * magnitude;
  });
}

}  // namespace qc
