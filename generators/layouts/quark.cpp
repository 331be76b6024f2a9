// AMD Quark's export of MXFP4 and FP8.

#include "generators/layouts/parts.hpp"

namespace qc {
namespace {

TensorMap encode_mxfp4(const QuantizedMatrix& matrix, DType /*dtype*/) {
  return {{"weight", packed_e2m1(matrix.levels)}, {"weight_scale", exponent_bytes(matrix.scales)}};
}

TensorMap encode_fp8(const QuantizedMatrix& matrix, DType dtype) {
  const Shape shape = matrix.scheme.weights.block_rows == 0 ? Shape{} : Shape{matrix.rows()};
  return {{"weight", Tensor::from_grid(DType::kF8E4M3, matrix.levels)},
          {"weight_scale", Tensor::from_grid(dtype, matrix.scales).reshaped(shape)}};
}

Json weight_spec(const Scheme& scheme) {
  Json spec{
      {"dtype", "fp8_e4m3"},         {"is_dynamic", false},
      {"qscheme", "per_tensor"},     {"ch_axis", Json()},
      {"group_size", Json()},        {"symmetric", true},
      {"round_method", "half_even"}, {"scale_type", "float"},
      {"scale_format", Json()},      {"scale_calculation_mode", Json()},
      {"mx_element_dtype", Json()},  {"observer_cls", "PerTensorMinMaxObserver"},
      {"is_scale_quant", false},
  };
  if (scheme.weights.bits == 4) {
    spec.update({{"dtype", "fp4"}, {"qscheme", "per_group"}, {"ch_axis", -1}});
    spec.update({{"group_size", scheme.weights.group_size}, {"symmetric", nullptr}});
    spec.update({{"scale_format", "e8m0"}, {"scale_calculation_mode", "even"}});
    spec["observer_cls"] = "PerBlockMXObserver";
  } else if (scheme.weights.block_rows == 1) {
    spec.update({{"qscheme", "per_channel"}, {"ch_axis", 0}});
    spec["observer_cls"] = "PerChannelMinMaxObserver";
  }
  return spec;
}

Json input_spec(const Scheme& scheme) {
  if (!scheme.activations && scheme.weights != kMxFp4) return {};
  Json spec = merged(weight_spec(scheme), {{"is_dynamic", !scheme.has_static_activations()}});
  // The channels of a [batch, token, hidden] input are its tokens.
  if (scheme.weights == kFp8ByRow) spec["ch_axis"] = 1;
  return spec;
}

Json config(const Scheme& scheme, const std::vector<std::string>& entries) {
  return Json{
      {"quant_method", "quark"},
      {"quant_mode", "eager_mode"},
      {"global_quant_config", Json{{"weight", weight_spec(scheme)},
                                   {"input_tensors", input_spec(scheme)},
                                   {"output_tensors", Json()},
                                   {"bias", Json()},
                                   {"target_device", Json()}}},
      {"layer_quant_config", Json::object()},
      {"layer_type_quant_config", Json::object()},
      {"kv_cache_quant_config", Json::object()},
      {"algo_config", Json()},
      {"softmax_quant_spec", Json()},
      {"exclude", entries},
      {"export", Json{{"kv_cache_group", Json::array()},
                      {"min_kv_scale", 0.0},
                      {"pack_method", "reorder"},
                      {"weight_format", "real_quantized"},
                      {"weight_merge_groups", Json()}}},
      {"version", "0.13"},
  };
}

}  // namespace

Encoder quark_mxfp4_encoder() {
  const std::string id = "quark-mxfp4";
  return {
      .id = id,
      .summary = "AMD Quark, E2M1 with a power-of-two scale for each 32",
      .quant_method = "quark",
      .schemes = {{id, kMxFp4}},
      .code_book = float_codes,
      .storable_scale = scale_as_exponent,
      .encode = encode_mxfp4,
      .config = config,
      .activated = paired(id, {{kMxFp4, "mxfp4"}}),
      .asks_for_activations = true,
  };
}

Encoder quark_fp8_encoder() {
  const std::string id = "quark-fp8";
  return {
      .id = id,
      .summary = "AMD Quark, E4M3 with a scale for each channel or tensor",
      .quant_method = "quark",
      .schemes = {{id, kFp8ByRow}, {id, kFp8ByTensor}},
      .code_book = float_codes,
      .storable_scale = scale_in_model_type,
      .encode = encode_fp8,
      .config = config,
      .activated = paired(id, {{kFp8ByRow, "fp8-token"}, {kFp8ByTensor, "fp8-static fp8-tensor"}}),
      .encode_input =
          [](const Scheme&, const InputScale& stored, DType dtype) {
            return TensorMap{{"input_scale", scalar_tensor(dtype, stored.scale)}};
          },
  };
}

}  // namespace qc
