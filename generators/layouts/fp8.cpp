// The methods "fp8" and "fbgemm_fp8". Their configs have no way to say that activations stay float.

#include "generators/layouts/parts.hpp"
#include "references/quant/activation_formats.hpp"

namespace qc {
namespace {

TensorMap encode(const QuantizedMatrix& matrix, DType /*dtype*/) {
  const Scheme& scheme = matrix.scheme;
  const Tensor scales = Tensor::from_grid(DType::kF32, matrix.scales);
  return {{"weight", matrix.levels.as_tensor(DType::kF8E4M3)},
          {scheme.weights.block_rows > 1 ? "weight_scale_inv" : "weight_scale",
           scheme.weights.block_rows == 0 ? scales.reshaped({}) : scales}};
}

Json config(const Scheme& scheme, const std::vector<std::string>& entries) {
  Json result{{"quant_method", encoder_of(scheme.layout).quant_method}};
  if (scheme.weights.block_rows == 1) {
    result["activation_scale_ub"] = 1200.0;
  } else {
    result["activation_scheme"] = scheme.has_static_activations() ? "static" : "dynamic";
  }
  if (scheme.weights.block_rows > 1) {
    result["fmt"] = "e4m3";
    result["weight_block_size"] =
        Json::array({scheme.weights.block_rows, scheme.weights.group_size});
  }
  const char* key = scheme.weights.by_tensor() ? "ignored_layers" : "modules_to_not_convert";
  return merged(result, {{key, entries}});
}

}  // namespace

Encoder fp8_encoder(const std::string& unit, const Quantization& weights) {
  std::string formats = activations_name(usual_activations(weights));
  if (weights.by_tensor()) formats += " fp8-static";
  return {
      .id = "fp8-" + unit,
      .summary = "E4M3 with a float32 scale for each " + unit,
      .quant_method = weights == kFp8ByRow ? "fbgemm_fp8" : "fp8",
      .schemes = {{"fp8-" + unit, weights}},
      .code_book = float_codes,
      .storable_scale = scale_in_model_type,
      .encode = encode,
      .config = config,
      .expert_storage = weights.block_rows > 1 ? ExpertStorage::kEither : ExpertStorage::kOneByOne,
      .activated = paired("fp8-" + unit, {{weights, formats}}),
      .asks_for_activations = true,
      .encode_input =
          [](const Scheme&, const InputScale& stored, DType) {
            return TensorMap{{"input_scale", scalar_tensor(DType::kF32, stored.scale)}};
          },
  };
}

}  // namespace qc
