// The MXFP4 experts of gpt-oss.

#include "generators/layouts/parts.hpp"

namespace qc {
namespace {

TensorMap encode_gpt_oss(const QuantizedMatrix& matrix, DType /*dtype*/) {
  const Shape blocks{matrix.rows(), matrix.groups(), matrix.scheme.weights.group_size / 2};
  return {{"blocks", packed_e2m1(matrix.levels).reshaped(blocks)},
          {"scales", exponent_bytes(matrix.scales)}};
}

Json gpt_oss_config(const Scheme& /*scheme*/, const std::vector<std::string>& entries) {
  return Json::object({{"quant_method", "mxfp4"}, {"modules_to_not_convert", entries}});
}

}  // namespace

Encoder gpt_oss_mxfp4_encoder() {
  const std::string id = "gpt-oss-mxfp4";
  return {
      .id = id,
      .summary = "gpt-oss, stacked experts in E2M1 with a power-of-two scale for each 32",
      .quant_method = "mxfp4",
      .schemes = {{id, kMxFp4}},
      .code_book = float_codes,
      .storable_scale = scale_as_exponent,
      .encode = encode_gpt_oss,
      .config = gpt_oss_config,
      .expert_storage = ExpertStorage::kStacked,
  };
}

}  // namespace qc
