// NVIDIA ModelOpt's NVFP4, and the MXFP4 experts of gpt-oss.

#include "generators/layouts/parts.hpp"

namespace qc {
namespace {

/// What calibration gives for inputs of up to 16: that over the largest E2M1 and E4M3 numbers.
constexpr double kInputScale = 16.0 / (6 * 448);

TensorMap encode_modelopt(const QuantizedMatrix& matrix, DType /*dtype*/) {
  Grid<double> scales = matrix.scales;
  for (double& scale : scales.cells()) scale /= matrix.matrix_scale;
  return {
      {"weight", packed_e2m1(matrix.levels)},
      {"weight_scale", Tensor::from_grid(DType::kF8E4M3, scales)},
      {"weight_scale_2", scalar_tensor(DType::kF32, matrix.matrix_scale)},
      {"input_scale", scalar_tensor(DType::kF32, kInputScale)},
  };
}

Json modelopt_config(const Scheme& scheme, const std::vector<std::string>& entries) {
  const Json fp4{{"dynamic", false},
                 {"num_bits", scheme.weights.bits},
                 {"type", "float"},
                 {"group_size", scheme.weights.group_size}};
  const Json group = Json::object(
      {{"input_activations", fp4}, {"weights", fp4}, {"targets", Json::array({"Linear"})}});
  return Json{
      {"quant_method", "modelopt"},
      {"quant_algo", "NVFP4"},
      {"config_groups", Json{{"group_0", group}}},
      {"ignore", entries},
      {"producer", Json{{"name", "modelopt"}, {"version", "0.37.0"}}},
  };
}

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

Encoder modelopt_nvfp4_encoder() {
  const std::string id = "modelopt-nvfp4";
  return {
      .id = id,
      .summary = "NVIDIA ModelOpt, E2M1 with an E4M3 scale for each 16 and a float32 one for all",
      .quant_method = "modelopt",
      .schemes = {{id, kNvFp4}},
      .code_book = float_codes,
      .storable_scale = scale_in_e4m3,
      .encode = encode_modelopt,
      .config = modelopt_config,
      .has_matrix_scale = true,
      .activated = paired(id, {{kNvFp4, "nvfp4"}}),
      .asks_for_activations = true,
      .encode_input =
          [](const Scheme&, const InputScale& stored, DType) {
            return TensorMap{{"input_scale", scalar_tensor(DType::kF32, stored.scale)}};
          },
  };
}

}  // namespace qc
