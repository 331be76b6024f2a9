#include "suites/common/shuffle_mistakes.hpp"

#include "generators/cases/linear/shuffles.hpp"

namespace qc {
namespace {

constexpr double kScaleOfZeroByte = 0x1p-127;

/// The position that `shuffle` takes each element from. It moves bytes, so the positions go through
/// it a byte at a time.
std::vector<Index> sources_in(const Shape& shape,
                              const std::function<Tensor(const Tensor&)>& shuffle) {
  std::vector<Index> sources(element_count(shape));
  for (int shift = 0; std::ssize(sources) >> shift > 0; shift += 8) {
    const Tensor moved = shuffle(Tensor::generate(
        DType::kU8, shape, [&](Index i) { return static_cast<double>(i >> shift & 0xFF); }));
    for (Index i = 0; Index& source : sources)
      source |= std::to_integer<Index>(moved.data()[i++]) << shift;
  }
  return sources;
}

void move_codes(QuantizedMatrix& matrix, Tensor (*shuffle)(const Tensor&)) {
  const Index in_byte = 8 / matrix.scheme.weights.bits;
  const Shape shape{matrix.rows(), matrix.cols() / in_byte};
  if (shape[0] % kShuffledRowMultiple != 0 || shape[1] % kShuffledRowMultiple != 0) return;
  const std::vector<Index> sources = sources_in(shape, shuffle);
  const Levels right = matrix.levels;
  for (Index i = 0; i < matrix.rows() * matrix.cols(); ++i) {
    matrix.levels.set(i / matrix.cols(), i % matrix.cols(),
                      right.at(sources[i / in_byte] * in_byte + i % in_byte));
  }
}

/// Only the scales of 4-bit weights are shuffled. Their padding is taken to be zero bytes.
void move_scales(QuantizedMatrix& matrix, bool stored_shuffled, bool read_padded) {
  if (matrix.scheme.weights.bits != 4) return;
  const Shape shape = padded_scales_shape(matrix.rows(), matrix.groups());
  const std::vector<Index> places = sources_in(
      shape, [&](const Tensor& stored) { return unshuffled_scales(stored, shape[0], shape[1]); });
  const Index stride = read_padded ? shape[1] : matrix.groups();
  const auto place = [&](Index row, Index group, bool shuffled) {
    return shuffled ? places[row * shape[1] + group] : row * stride + group;
  };

  std::vector<double> memory(places.size(), kScaleOfZeroByte);
  for (Index row = 0; row < matrix.rows(); ++row) {
    for (Index group = 0; group < matrix.groups(); ++group)
      memory[place(row, group, stored_shuffled)] = matrix.scales(row, group);
  }
  for (Index row = 0; row < matrix.rows(); ++row) {
    for (Index group = 0; group < matrix.groups(); ++group)
      matrix.scales(row, group) = memory[place(row, group, !stored_shuffled)];
  }
}

}  // namespace

std::vector<ShuffleMistake> shuffle_mistakes() {
  using enum MistakeKind;
  std::vector<ShuffleMistake> mistakes{
      {{kPackedLayout, "the weights are shuffled, and read as plain"},
       [](QuantizedMatrix& matrix) { move_codes(matrix, shuffled_weights); }},
      {{kPackedLayout, "the weights are plain, and read as shuffled"},
       [](QuantizedMatrix& matrix) { move_codes(matrix, unshuffled_weights); }},
  };
  for (const bool shuffled : {true, false}) {
    for (const bool padded : {true, false}) {
      mistakes.push_back({{kScaleLayout, shuffled ? "the scales are shuffled, and read as plain"
                                                  : "the scales are plain, and read as shuffled"},
                          [=](QuantizedMatrix& matrix) { move_scales(matrix, shuffled, padded); }});
    }
  }
  return mistakes;
}

}  // namespace qc
