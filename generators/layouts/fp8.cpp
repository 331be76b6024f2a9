// The methods "fp8" and "fbgemm_fp8". Their configs have no way to say that activations stay float.

#include "generators/layouts/parts.hpp"

namespace qc {
namespace {

TensorMap encode(const QuantizedMatrix& matrix, DType /*dtype*/) {
  const Scheme& scheme = matrix.scheme;
  const Tensor scales = Tensor::from_grid(DType::kF32, matrix.scales);
  return {{"weight", Tensor::from_grid(DType::kF8E4M3, matrix.levels)},
          {scheme.weights.block_rows > 1 ? "weight_scale_inv" : "weight_scale",
           scheme.weights.block_rows == 0 ? scales.reshaped({}) : scales}};
}

Json config(const Scheme& scheme, const std::vector<std::string>& entries) {
  const Encoder& encoder = encoder_of(scheme.layout);
  Json result{{"quant_method", encoder.quant_method}};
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
  return merged(result, {{encoder.exclusion_key, entries}});
}

Encoder fp8_encoder(const std::string& unit, Index block_rows, Index group_size) {
  return {
      .id = "fp8-" + unit,
      .summary = "E4M3 with a float32 scale for each " + unit,
      .quant_method = "fp8",
      .exclusion_key = "modules_to_not_convert",
      .schemes = {{"fp8-" + unit, fp8_blocks(block_rows, group_size)}},
      .code_book = float_codes,
      .storable_scale = scale_in_model_type,
      .encode = encode,
      .config = config,
      .activations = AsksForActivations::kAlways,
  };
}

}  // namespace

Encoder fp8_tensor_encoder() {
  Encoder encoder = fp8_encoder("tensor", 0, 0);
  encoder.exclusion_key = "ignored_layers";
  return encoder;
}

Encoder fp8_channel_encoder() {
  Encoder encoder = fp8_encoder("channel", 1, 0);
  encoder.quant_method = "fbgemm_fp8";
  return encoder;
}

Encoder fp8_block_encoder() {
  Encoder encoder = fp8_encoder("block", 128, 128);
  encoder.expert_storage = ExpertStorage::kEither;
  return encoder;
}

}  // namespace qc
