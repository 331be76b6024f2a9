// AMD Quark: its config, and its export of MXFP4, FP8 and 4-bit integers. Its other layouts are in
// row_major.cpp.

#include "generators/layouts/parts.hpp"

namespace qc {
namespace {

TensorMap encode_mxfp4(const QuantizedMatrix& matrix, DType /*dtype*/) {
  return {{"weight", packed_e2m1(matrix.levels)}, {"weight_scale", exponent_bytes(matrix.scales)}};
}

TensorMap encode_fp8(const QuantizedMatrix& matrix, DType dtype) {
  const Shape shape = matrix.scheme.weights.block_rows == 0 ? Shape{} : Shape{matrix.rows()};
  return {{"weight", matrix.levels.as_tensor(DType::kF8E4M3)},
          {"weight_scale", Tensor::from_grid(dtype, matrix.scales).reshaped(shape)}};
}

constexpr std::string_view kOrderedInt4 = "quark-int4-ordered";

/// Symmetric codes and zero points are two's complement.
TensorMap encode_int4(const QuantizedMatrix& matrix, DType dtype) {
  const auto packed = [&](const Levels& codes) {
    const float shift = matrix.scheme.weights.symmetric ? 8 : 0;
    return packed_outputs(
        codes.mapped([&](float code) { return code + (code < 8 ? shift : -shift); }),
        matrix.scheme.layout != kOrderedInt4);
  };
  return {{"weight", packed(matrix.levels)},
          {"weight_scale", Tensor::from_grid(dtype, transposed(matrix.scales))},
          {"weight_zero_point", packed(Levels(matrix.zeros))}};
}

TensorMap encode_input(const Scheme& /*scheme*/, const InputScale& stored, DType dtype) {
  return {{"input_scale", scalar_tensor(dtype, stored.scale)}};
}

std::string_view dtype_of(const Quantization& codes) {
  switch (codes.element) {
    case Element::kE2m1: return "fp4";
    case Element::kE2m3: return "fp6_e2m3";
    case Element::kE3m2: return "fp6_e3m2";
    case Element::kInteger: return codes.bits == 8 ? "int8" : codes.symmetric ? "int4" : "uint4";
    default: return "fp8_e4m3";
  }
}

/// The channels of a weight are on axis 0, and those of a [batch, token, hidden] input on axis 1.
Json stage_of(const ActivationQuantization& codes, Index channel_axis) {
  Json spec{
      {"dtype", dtype_of(codes)},    {"is_dynamic", !codes.is_static},
      {"qscheme", "per_tensor"},     {"ch_axis", Json()},
      {"group_size", Json()},        {"symmetric", codes.symmetric},
      {"round_method", "half_even"}, {"scale_type", "float"},
      {"scale_format", Json()},      {"scale_calculation_mode", Json()},
      {"mx_element_dtype", Json()},  {"observer_cls", "PerTensorMinMaxObserver"},
      {"is_scale_quant", false},
  };
  if (codes.block_rows > 1) {
    spec.update({{"qscheme", "per_block"}, {"observer_cls", "PerBlock2DMinMaxObserver"}});
    spec["block_size"] = Json::array({codes.block_rows, codes.group_size});
  } else if (codes.group_size != 0) {
    spec.update({{"qscheme", "per_group"}, {"ch_axis", -1}, {"group_size", codes.group_size}});
    spec["observer_cls"] = "PerGroupMinMaxObserver";
  } else if (codes.block_rows == 1) {
    spec.update({{"qscheme", "per_channel"}, {"ch_axis", channel_axis}});
    spec["observer_cls"] = "PerChannelMinMaxObserver";
  }
  if (codes.scale != ScaleType::kFloat)
    spec.update({{"symmetric", nullptr}, {"observer_cls", "PerBlockMXObserver"}});
  if (codes.scale == ScaleType::kE8m0)
    spec.update({{"scale_format", "e8m0"}, {"scale_calculation_mode", "even"}});
  return spec;
}

/// NVFP4 has a second stage, which quantizes the scales of the first.
Json spec_of(const std::optional<ActivationQuantization>& codes, bool of_inputs) {
  if (!codes) return {};
  if (codes->scale != ScaleType::kE4m3) return stage_of(*codes, of_inputs ? 1 : 0);
  return Json::array({merged(stage_of({kNvFp4, !of_inputs}, 0),
                             {{"scale_type", "float32"}, {"scale_format", "float32"}}),
                      merged(stage_of({kFp8ByTensor, true}, 0),
                             {{"scale_type", "float32"}, {"is_scale_quant", true}})});
}

}  // namespace

Json quark_config(const Scheme& scheme, const std::vector<std::string>& entries) {
  return Json{
      {"quant_method", "quark"},
      {"quant_mode", "eager_mode"},
      {"global_quant_config", Json{{"weight", spec_of({{scheme.weights, true}}, false)},
                                   {"input_tensors", spec_of(activations_asked(scheme), true)},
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
                      {"pack_method", scheme.layout == kOrderedInt4 ? "order" : "reorder"},
                      {"weight_format", "real_quantized"},
                      {"weight_merge_groups", Json()}}},
      {"version", "0.13"},
  };
}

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
      .config = quark_config,
      .activated = paired(id, {{kMxFp4, "mxfp4 mxfp6-e2m3 mxfp6-e3m2 mxfp8 fp8-static fp8-token"}}),
      .asks_for_activations = true,
      .encode_input = encode_input,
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
      .config = quark_config,
      .activated = paired(id, {{kFp8ByRow, "fp8-token"}, {kFp8ByTensor, "fp8-static fp8-tensor"}}),
      .encode_input = encode_input,
  };
}

Encoder quark_int4_encoder(bool interleaved) {
  Encoder encoder{
      .id = std::string(interleaved ? "quark-int4" : kOrderedInt4),
      .summary = interleaved ? "AMD Quark, 4-bit integers in groups, packed as AWQ packs them"
                             : "AMD Quark, 4-bit integers in groups, packed in their order",
      .quant_method = "quark",
      .code_book = unsigned_codes,
      .storable_scale = scale_in_model_type,
      .encode = encode_int4,
      .config = quark_config,
      .size_multiple = 8,
  };
  for (const bool symmetric : {true, false}) {
    for (const Index group_size : {32, 64, 128})
      encoder.schemes.push_back({encoder.id, integers(4, group_size, symmetric)});
  }
  encoder.activated = paired(encoder.id, {{integers(4, 128), "int8-token fp8-token"}});
  return encoder;
}

}  // namespace qc
