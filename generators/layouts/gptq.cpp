// GPTQ, as GPTQModel writes it.

#include <algorithm>

#include <fmt/core.h>

#include "generators/layouts/parts.hpp"

namespace qc {
namespace {

bool is_version_1(const Scheme& scheme) {
  return scheme.layout.ends_with("gptq-v1");
}

/// Version 1 stores a zero point less one. Writers and kernels disagree on what 0 becomes.
CodeBook code_book(const Scheme& scheme, DType dtype) {
  CodeBook book = unsigned_codes(scheme, dtype);
  if (is_version_1(scheme)) book.lowest_zero = 1;
  return book;
}

TensorMap encode(const QuantizedMatrix& matrix, DType /*dtype*/) {
  const Index bits = matrix.scheme.weights.bits;
  Grid<float> zeros = transposed(matrix.zeros);
  if (is_version_1(matrix.scheme)) {
    for (float& zero : zeros.cells()) zero -= 1;
  }
  return {
      {"qweight", packed_words(matrix.levels.transposed(), bits, Along::kRows)},
      {"scales", Tensor::from_grid(DType::kF16, transposed(matrix.scales))},
      {"qzeros", packed_words(Levels(zeros), bits, Along::kCols)},
      {"g_idx", group_map_tensor(matrix)},
  };
}

Json config(const Scheme& scheme, const std::vector<std::string>& entries) {
  Json result{
      {"quant_method", "gptq"},
      {"checkpoint_format", is_version_1(scheme) ? "gptq" : "gptq_v2"},
      {"bits", scheme.weights.bits},
      {"group_size", scheme.weights.group_size == 0 ? -1 : scheme.weights.group_size},
      {"sym", scheme.weights.symmetric},
      {"desc_act", scheme.act_order},
      {"lm_head", false},
      {"pack_dtype", "int32"},
  };
  Json dynamic = Json::object();
  for (const std::string& entry : entries) dynamic["-:" + entry] = Json::object();
  if (!entries.empty()) result["dynamic"] = dynamic;
  return result;
}

}  // namespace

Encoder gptq_encoder(Index version) {
  Encoder encoder{
      .id = fmt::format("gptq-v{}", version),
      .summary = fmt::format("GPTQ with 2, 3, 4 or 8 bits, whose zero points are stored {}",
                             version == 1 ? "less one" : "as they are"),
      .quant_method = "gptq",
      .code_book = code_book,
      .storable_scale = scale_in_float16,
      .encode = encode,
      .config = config,
      .size_multiple = 32,
      .has_partial_groups = true,
  };
  for (const Index bits : {4, 8, 2, 3})
    std::ranges::copy(integer_schemes(encoder.id, bits), std::back_inserter(encoder.schemes));
  return encoder;
}

}  // namespace qc
