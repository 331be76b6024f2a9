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
  return Scheme{.layout = "awq",
                .bits = kBits,
                .group_size = group_size_in(config.first_of({"group_size", "q_group_size"})),
                .symmetric = false};
}

std::vector<TensorSpec> tensors(const Scheme& scheme, MatrixSize size) {
  const Index groups = scheme.groups_in(size.cols);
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
std::uint32_t code_of(const Tensor& words, Index line, Index output) {
  const Index slot = output % kPerWord / 2 + output % 2 * (kPerWord / 2);
  return packed_code(words, line * words.shape()[1] + output / kPerWord, 1, slot, kBits);
}

SharedWeights decode(const StoredModule& module, const Scheme& scheme, MatrixSize size) {
  const auto levels = [codes = module.tensor("qweight")](Index row, std::span<double> values) {
    for (Index col = 0; double& level : values) level = code_of(codes, col++, row);
  };
  const auto scale = [size, scales = module.tensor("scales")](Index row, Index group) {
    return scales.at(group * size.rows + row);
  };
  const auto zero = [zeros = module.tensor("qzeros")](Index row, Index group) {
    return code_of(zeros, group, row);
  };
  return weights_from(scheme, size, {levels, scale, zero});
}

}  // namespace

Decoder awq_decoder() {
  return {"awq", "awq", scheme_in, tensors, size_in_headers, alignment, decode};
}

}  // namespace qc
