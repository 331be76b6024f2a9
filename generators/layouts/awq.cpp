// AWQ, as AutoAWQ writes its version "gemm".

#include "generators/layouts/parts.hpp"

namespace qc {
namespace {

TensorMap encode(const QuantizedMatrix& matrix, DType /*dtype*/) {
  return {
      {"qweight", packed_outputs(matrix.levels, true)},
      {"scales", Tensor::from_grid(DType::kF16, transposed(matrix.scales))},
      {"qzeros", packed_outputs(Levels(matrix.zeros), true)},
  };
}

Json config(const Scheme& scheme, const std::vector<std::string>& entries) {
  return Json{
      {"quant_method", "awq"},
      {"version", "gemm"},
      {"bits", scheme.weights.bits},
      {"group_size", scheme.weights.group_size},
      {"zero_point", true},
      {"modules_to_not_convert", entries.empty() ? Json() : Json(entries)},
  };
}

}  // namespace

Encoder awq_encoder() {
  Encoder encoder{
      .id = "awq",
      .summary = "AWQ, 4-bit integers and zero points packed along the outputs",
      .quant_method = "awq",
      .code_book = unsigned_codes,
      .storable_scale = scale_in_float16,
      .encode = encode,
      .config = config,
      .size_multiple = 8,
  };
  for (const Index group_size : {32, 64, 128})
    encoder.schemes.push_back({encoder.id, integers(4, group_size, false)});
  return encoder;
}

}  // namespace qc
