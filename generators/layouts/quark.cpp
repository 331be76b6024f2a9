// AMD Quark's export of weight-only MXFP4 and FP8.

#include "generators/layouts/parts.hpp"

namespace qc {
namespace {

TensorMap encode_mxfp4(const QuantizedMatrix& matrix, DType /*dtype*/) {
  return {{"weight", packed_e2m1(matrix.levels)}, {"weight_scale", exponent_bytes(matrix.scales)}};
}

TensorMap encode_fp8(const QuantizedMatrix& matrix, DType dtype) {
  const Shape shape = matrix.scheme.block_rows == 0 ? Shape{} : Shape{matrix.rows()};
  return {{"weight", Tensor::from_grid(DType::kF8E4M3, matrix.levels)},
          {"weight_scale", Tensor::from_grid(dtype, matrix.scales).reshaped(shape)}};
}

JsonValue weight_spec(const Scheme& scheme) {
  JsonValue spec = JsonValue::object({
      {"dtype", "fp8_e4m3"},
      {"is_dynamic", false},
      {"qscheme", "per_tensor"},
      {"ch_axis", JsonValue()},
      {"group_size", JsonValue()},
      {"symmetric", true},
      {"round_method", "half_even"},
      {"scale_type", "float"},
      {"scale_format", JsonValue()},
      {"scale_calculation_mode", JsonValue()},
      {"mx_element_dtype", JsonValue()},
      {"observer_cls", "PerTensorMinMaxObserver"},
      {"is_scale_quant", false},
  });
  if (scheme.bits == 4) {
    spec.set("dtype", "fp4").set("qscheme", "per_group").set("ch_axis", -1);
    spec.set("group_size", scheme.group_size).set("symmetric", JsonValue());
    spec.set("scale_format", "e8m0").set("scale_calculation_mode", "even");
    spec.set("observer_cls", "PerBlockMXObserver");
  } else if (scheme.block_rows == 1) {
    spec.set("qscheme", "per_channel").set("ch_axis", 0);
    spec.set("observer_cls", "PerChannelMinMaxObserver");
  }
  return spec;
}

JsonValue input_spec(const Scheme& scheme) {
  if (scheme.activations == Activations::kFloat) return {};
  return weight_spec(scheme).set("is_dynamic", true);
}

JsonValue config(const Scheme& scheme, const std::vector<std::string>& entries) {
  return JsonValue::object({
      {"quant_method", "quark"},
      {"quant_mode", "eager_mode"},
      {"global_quant_config", JsonValue::object({{"weight", weight_spec(scheme)},
                                                 {"input_tensors", input_spec(scheme)},
                                                 {"output_tensors", JsonValue()},
                                                 {"bias", JsonValue()},
                                                 {"target_device", JsonValue()}})},
      {"layer_quant_config", JsonValue::object()},
      {"layer_type_quant_config", JsonValue::object()},
      {"kv_cache_quant_config", JsonValue::object()},
      {"algo_config", JsonValue()},
      {"softmax_quant_spec", JsonValue()},
      {"exclude", JsonValue::list_of(entries)},
      {"export", JsonValue::object({{"kv_cache_group", JsonValue::list()},
                                    {"min_kv_scale", 0.0},
                                    {"pack_method", "reorder"},
                                    {"weight_format", "real_quantized"},
                                    {"weight_merge_groups", JsonValue()}})},
      {"version", "0.13"},
  });
}

}  // namespace

Encoder quark_mxfp4_encoder() {
  const std::string id = "quark-mxfp4";
  return {
      .id = id,
      .summary = "AMD Quark, E2M1 with a power-of-two scale for each 32",
      .quant_method = "quark",
      .exclusion_key = "exclude",
      .schemes = {{id, 4, 32, 1, true, false, Activations::kDynamic}},
      .code_book = float_codes,
      .storable_scale = scale_as_exponent,
      .encode = encode_mxfp4,
      .config = config,
  };
}

Encoder quark_fp8_encoder() {
  const std::string id = "quark-fp8";
  return {
      .id = id,
      .summary = "AMD Quark, E4M3 with a scale for each channel or tensor",
      .quant_method = "quark",
      .exclusion_key = "exclude",
      .schemes = {{id, 8, 0, 1}, {id, 8, 0, 0}},
      .code_book = float_codes,
      .storable_scale = scale_in_model_type,
      .encode = encode_fp8,
      .config = config,
  };
}

}  // namespace qc
