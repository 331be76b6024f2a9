// AWQ, version "gemm": 4-bit codes and zero points, both packed along the outputs.

#include "references/formats/layouts/parts.hpp"

namespace qc {
namespace {

constexpr Index kBits = 4;
constexpr Index kPerWord = kWordBits / kBits;

std::optional<Scheme> scheme_in(const JsonView& config, const JsonView& /*entry*/) {
  const std::string version = config["version"].text_or("gemm");
  if ((version != "gemm" && version != "GEMM") || !config["zero_point"].boolean_or(true) ||
      config.first_of({"bits", "w_bit"}).integer() != kBits) {
    return std::nullopt;
  }
  const Index group_size = group_size_in(config.first_of({"group_size", "q_group_size"}));
  return Scheme{"awq", integers(kBits, group_size, false)};
}

std::vector<TensorSpec> tensors(const Scheme& scheme, MatrixSize size) {
  const Index groups = scheme.weights.groups_in(size.cols);
  const Index words = ceil_div(size.rows, kPerWord);
  return {
      {"qweight", {DType::kI32}, {{size.cols, words}}},
      {"scales", {DType::kF16, DType::kBF16, DType::kF32}, {{groups, size.rows}}},
      {"qzeros", {DType::kI32}, {{groups, words}}},
  };
}

std::optional<MatrixSize> size_in_headers(const Scheme& /*scheme*/, const ShapeOf& shape_of) {
  const std::optional<MatrixSize> transposed = size_by_rows(shape_of("qweight"), kPerWord);
  if (!transposed) return std::nullopt;
  return MatrixSize{transposed->cols, transposed->rows};
}

MatrixSize alignment(const Scheme& scheme) {
  return whole_groups(scheme, {kPerWord, 1});
}

/// A word's low half holds its even outputs, and its high half the odd ones.
Index slot_of(Index output) {
  return output % kPerWord / 2 + output % 2 * (kPerWord / 2);
}

SharedWeights decode(const StoredModule& module, const Scheme& scheme, MatrixSize size) {
  const auto read = [size, words = module.tensor("qweight")](Index row,
                                                             std::vector<std::byte>& scratch) {
    const Index line_bytes = words.shape()[1] * (kWordBits / 8);
    const std::byte* source = words.data() + (row - row % kPerWord + slot_of(row)) / 2;
    const Index shift = slot_of(row) % 2 * kBits;
    scratch.resize(size.cols);
    for (Index at = 0; std::byte& code : scratch)
      code = source[at++ * line_bytes] >> shift & std::byte{0xF};
    return scratch.data();
  };
  const auto scale = [size, scales = module.tensor("scales")](Index row, Index group) {
    return scales.at(group * size.rows + row);
  };
  const auto zero = [zeros = module.tensor("qzeros")](Index row, Index group) {
    return packed_code(zeros, group * zeros.shape()[1] + row / kPerWord, 1, slot_of(row), kBits);
  };
  return weights_from(scheme, size, {{read, &integer_levels(8)}, scale, zero});
}

}  // namespace

Decoder awq_decoder() {
  return {"awq", "awq", scheme_in, tensors, size_in_headers, alignment, decode};
}

}  // namespace qc
