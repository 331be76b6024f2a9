// compressed-tensors: integers packed in words, and FP8 and int8 as they are. Its other layouts are
// in row_major.cpp.

#include <fmt/core.h>

#include "generators/layouts/parts.hpp"

namespace qc {
namespace {

TensorMap encode_integers(const QuantizedMatrix& matrix, DType dtype) {
  const Scheme& scheme = matrix.scheme;
  const Shape shape{matrix.rows(), matrix.cols()};
  TensorMap tensors{
      {"weight_packed", packed_words(matrix.levels, scheme.weights.bits, Along::kCols)},
      {"weight_scale", Tensor::from_grid(dtype, matrix.scales)},
      {"weight_shape", Tensor::from_bits<Index>(DType::kI64, {2}, shape)},
  };
  if (!scheme.weights.symmetric)
    tensors["weight_zero_point"] =
        packed_words(Levels(matrix.zeros), scheme.weights.bits, Along::kRows);
  if (scheme.act_order) tensors["weight_g_idx"] = group_map_tensor(matrix);
  return tensors;
}

TensorMap encode_bytes(const QuantizedMatrix& matrix, DType dtype) {
  const Tensor scales = Tensor::from_grid(dtype, matrix.scales);
  const bool integers = matrix.scheme.weights.element == Element::kInteger;
  return {{"weight", matrix.levels.as_tensor(integers ? DType::kI8 : DType::kF8E4M3)},
          {"weight_scale", matrix.scheme.weights.block_rows == 0 ? scales.reshaped({1}) : scales}};
}

TensorMap encode_input(const Scheme& scheme, const InputScale& stored, DType dtype) {
  TensorMap tensors{{"input_scale", scalar_tensor(dtype, stored.scale).reshaped({1})}};
  if (!scheme.activations->symmetric)
    tensors["input_zero_point"] = scalar_tensor(DType::kI8, stored.zero_point).reshaped({1});
  return tensors;
}

CodeBook signed_codes(const Scheme& scheme, DType dtype) {
  CodeBook book = unsigned_codes(scheme, dtype);
  for (float& level : book.levels) level -= book.zero;
  return {book.levels};
}

std::string_view strategy_of(const Scheme& scheme) {
  if (scheme.weights == kNvFp4) return "tensor_group";
  if (scheme.weights.block_rows != 1) return scheme.weights.block_rows == 0 ? "tensor" : "block";
  return scheme.weights.group_size == 0 ? "channel" : "group";
}

const char* type_of(const Quantization& codes) {
  return codes.element == Element::kInteger ? "int" : "float";
}

/// NVFP4 and MX state the type of their scales.
Json with_scale_type(Json arguments, const Quantization& codes) {
  if (codes.scale != ScaleType::kFloat)
    arguments["scale_dtype"] = codes == kNvFp4 ? "torch.float8_e4m3fn" : "torch.uint8";
  return arguments;
}

Json input_activations(const Scheme& scheme) {
  const std::optional<ActivationQuantization> asked = activations_asked(scheme);
  if (!asked) return {};
  const ActivationQuantization& codes = *asked;
  Json inputs{{"num_bits", codes.bits},
              {"type", type_of(codes)},
              {"symmetric", codes.symmetric},
              {"strategy", codes.by_tensor() ? "tensor" : "token"},
              {"dynamic", !codes.is_static}};
  if (codes.group_size != 0)
    inputs.update({{"strategy", "group"}, {"group_size", codes.group_size}});
  if (codes.scale == ScaleType::kE4m3)
    inputs.update({{"strategy", "tensor_group"}, {"dynamic", "local"}});
  return with_scale_type(inputs, codes);
}

std::string format_of(const Scheme& scheme) {
  const std::string kind = scheme.layout.substr(std::string_view("compressed-tensors-").size());
  if (kind == "int4" || kind == "int8") return "pack-quantized";
  if (kind.starts_with("w8a8")) return "int-quantized";
  if (scheme.weights.scale != ScaleType::kFloat)
    return kind + (scheme.weights.bits == 8 ? "-quantized" : "-pack-quantized");
  return kind == "fp8" && scheme.activations ? "float-quantized" : "naive-quantized";
}

void state_static_order(Json& config, Index seed) {
  config["config_groups"]["group_0"]["weights"]["actorder"] = seed % 2 == 0 ? "weight" : "static";
}

}  // namespace

Json compressed_tensors_config(const Scheme& scheme, const std::vector<std::string>& entries) {
  const std::string_view strategy = strategy_of(scheme);
  Json weights{
      {"num_bits", scheme.weights.bits},
      {"type", type_of(scheme.weights)},
      {"symmetric", scheme.weights.symmetric},
      {"strategy", strategy},
      {"group_size", strategy.ends_with("group") ? Json(scheme.weights.group_size) : Json()},
      {"actorder", scheme.act_order ? Json("group") : Json()},
      {"dynamic", false},
  };
  if (strategy == "block")
    weights["block_structure"] =
        Json::array({scheme.weights.block_rows, scheme.weights.group_size});
  const Json group{
      {"targets", Json::array({"Linear"})},
      {"weights", with_scale_type(weights, scheme.weights)},
      {"input_activations", input_activations(scheme)},
      {"output_activations", Json()},
  };
  return Json{
      {"quant_method", "compressed-tensors"},
      {"format", format_of(scheme)},
      {"quantization_status", "compressed"},
      {"config_groups", Json{{"group_0", group}}},
      {"ignore", entries},
  };
}

Encoder pack_quantized_encoder(Index bits) {
  const std::string id = fmt::format("compressed-tensors-int{}", bits);
  return {
      .id = id,
      .summary = fmt::format("compressed-tensors, {}-bit integers packed in int32", bits),
      .quant_method = "compressed-tensors",
      .schemes = integer_schemes(id, bits),
      .code_book = unsigned_codes,
      .storable_scale = scale_in_model_type,
      .encode = encode_integers,
      .config = compressed_tensors_config,
      .activated = bits == 4 ? paired(id, w4a8_pairings()) : std::vector<Scheme>(),
      .state_static_order = state_static_order,
  };
}

Encoder compressed_tensors_fp8_encoder() {
  const std::string id = "compressed-tensors-fp8";
  return {
      .id = id,
      .summary = "compressed-tensors, E4M3 with a scale for each channel, tensor or block",
      .quant_method = "compressed-tensors",
      .schemes = {{id, kFp8ByRow}, {id, kFp8ByTensor}, {id, fp8_blocks(128, 128)}},
      .code_book = float_codes,
      .storable_scale = scale_in_model_type,
      .encode = encode_bytes,
      .config = compressed_tensors_config,
      .activated = paired(id, {{kFp8ByRow, "fp8-token fp8-static"},
                               {kFp8ByTensor, "fp8-static fp8-tensor fp8-token"},
                               {fp8_blocks(128, 128), "fp8-group128"}}),
      .encode_input = encode_input,
  };
}

Encoder compressed_tensors_w8a8_encoder() {
  const std::string id = "compressed-tensors-w8a8";
  constexpr Quantization kByTensor{Element::kInteger, 8, 0, 0};
  constexpr std::string_view kFormats =
      "int8-token int8-static int8-token-asymmetric int8-static-asymmetric";
  return {
      .id = id,
      .summary = "compressed-tensors, int8 by channel or tensor, with int8 activations",
      .quant_method = "compressed-tensors",
      .schemes = {{id, integers(8, 0)}, {id, kByTensor}},
      .code_book = signed_codes,
      .storable_scale = scale_in_model_type,
      .encode = encode_bytes,
      .config = compressed_tensors_config,
      .activated = paired(id, {{integers(8, 0), kFormats}, {kByTensor, kFormats}}),
      .asks_for_activations = true,
      .encode_input = encode_input,
  };
}

}  // namespace qc
