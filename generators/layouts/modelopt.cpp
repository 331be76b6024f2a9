// NVIDIA ModelOpt: its config, its NVFP4, and its 4-bit integers, of which a byte holds two
// outputs. Its other layouts are in row_major.cpp.

#include "generators/layouts/parts.hpp"

namespace qc {
namespace {

/// What calibration gives for inputs of up to 16: that over the largest E2M1 and E4M3 numbers.
constexpr double kInputScale = 16.0 / (6 * 448);

TensorMap encode_nvfp4(const QuantizedMatrix& matrix, DType /*dtype*/) {
  return {
      {"weight", packed_e2m1(matrix.levels)},
      {"weight_scale", scales_in_e4m3(matrix)},
      {"weight_scale_2", scalar_tensor(DType::kF32, matrix.matrix_scale)},
      {"input_scale", scalar_tensor(DType::kF32, kInputScale)},
  };
}

TensorMap encode_int4(const QuantizedMatrix& matrix, DType /*dtype*/) {
  const Index cols = matrix.cols();
  const auto twos_complement = [&](Index row, Index col) {
    return (static_cast<int>(matrix.levels(row, col)) + 8) % 16;
  };
  const auto byte_at = [&](Index i) {
    return twos_complement(i / cols * 2, i % cols) +
           16 * twos_complement(i / cols * 2 + 1, i % cols);
  };
  return {{"weight", Tensor::generate(DType::kU8, {matrix.rows() / 2, cols}, byte_at)},
          {"weight_scale", Tensor::from_grid(DType::kF32, matrix.scales)}};
}

std::string_view algorithm_of(const Scheme& scheme) {
  const Quantization& weights = scheme.weights;
  if (weights == kNvFp4) return "NVFP4";
  if (weights == kMxFp8) return "MXFP8";
  if (weights == kFp8ByRow) return "FP8_PER_CHANNEL_PER_TOKEN";
  if (weights == kFp8ByTensor) return scheme.activations ? "FP8" : "W8A16_FP8";
  if (weights.element == Element::kE4m3) return "FP8_PB_WO";
  if (weights == kMxFp4) {
    if (!scheme.activations) return "W4A16_MXFP4";
    return scheme.has_static_activations() ? "W4A8_MXFP4_FP8" : "MXFP4";
  }
  if (weights.bits == 4) return "W4A16_AWQ";
  return weights.group_size == 0 ? "W8A16" : "INT8_PB_WO";
}

/// What `config_groups` repeats of the algorithm, for readers of compressed-tensors.
Json arguments_of(const ActivationQuantization& codes) {
  Json arguments{{"dynamic", !codes.is_static},
                 {"num_bits", codes.bits},
                 {"type", codes.element == Element::kInteger ? "int" : "float"}};
  if (codes.group_size != 0) arguments["group_size"] = codes.group_size;
  return arguments;
}

}  // namespace

Json modelopt_config(const Scheme& scheme, const std::vector<std::string>& entries) {
  Json group = Json::object();
  if (const auto activations = activations_asked(scheme))
    group["input_activations"] = arguments_of(*activations);
  group["weights"] = arguments_of({scheme.weights, true});
  group["targets"] = Json::array({"Linear"});
  Json config{
      {"quant_method", "modelopt"},
      {"quant_algo", algorithm_of(scheme)},
      {"config_groups", Json{{"group_0", group}}},
      {"ignore", entries},
      {"producer", Json{{"name", "modelopt"}, {"version", "0.37.0"}}},
  };
  if (scheme.weights.group_size != 0 && scheme.weights.scale == ScaleType::kFloat)
    config["group_size"] = scheme.weights.group_size;
  return config;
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
      .encode = encode_nvfp4,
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

Encoder modelopt_int4_encoder() {
  const std::string id = "modelopt-int4";
  return {
      .id = id,
      .summary = "NVIDIA ModelOpt, 4-bit integers in groups, two outputs to a byte",
      .quant_method = "modelopt",
      .schemes = {{id, integers(4, 32)}, {id, integers(4, 64)}, {id, integers(4, 128)}},
      .code_book = unsigned_codes,
      .storable_scale = scale_in_model_type,
      .encode = encode_int4,
      .config = modelopt_config,
      .size_multiple = 2,
  };
}

}  // namespace qc
