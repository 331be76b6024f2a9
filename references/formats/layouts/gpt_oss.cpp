// The experts of gpt-oss: E2M1 weights in blocks of 32, two in a byte with the even input in the
// low half, and a power of two for each block.

#include "references/formats/layouts/parts.hpp"

namespace qc {
namespace {

constexpr Index kGroup = kMxFp4.group_size;

std::optional<Scheme> scheme_in(const JsonView& /*config*/, const JsonView& /*entry*/) {
  return Scheme{"gpt-oss-mxfp4", kMxFp4};
}

std::vector<TensorSpec> tensors(const Scheme& /*scheme*/, MatrixSize size) {
  const Index groups = kMxFp4.groups_in(size.cols);
  return {{"blocks", {DType::kU8}, {{size.rows, groups, kGroup / 2}}},
          {"scales", {DType::kU8, DType::kF8E8M0}, {{size.rows, groups}}}};
}

std::optional<MatrixSize> size_in_headers(const Scheme& /*scheme*/, const ShapeOf& shape_of) {
  const Shape blocks = shape_of("blocks").value_or(Shape{});
  if (blocks.size() != 3) return std::nullopt;
  return MatrixSize{blocks[0], blocks[1] * kGroup};
}

SharedWeights decode(const StoredModule& module, const Scheme& scheme, MatrixSize size) {
  static const CodeLevels levels(4, [](std::uint32_t code) { return kE2m1fn.decode(code); });
  return weights_from(scheme, size,
                      {codes_in_rows(module.tensor("blocks"), levels),
                       exponent_table(module.tensor("scales"), size.cols / kGroup)});
}

}  // namespace

Decoder gpt_oss_decoder() {
  const auto alignment = [](const Scheme& scheme) { return whole_groups(scheme); };
  return {"gpt-oss-mxfp4", "mxfp4", scheme_in, tensors, size_in_headers, alignment, decode};
}

}  // namespace qc
