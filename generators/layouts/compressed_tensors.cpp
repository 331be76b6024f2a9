// compressed-tensors: integers packed in words, and FP8 and int8 as they are.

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
    tensors["weight_zero_point"] = packed_words(matrix.zeros, scheme.weights.bits, Along::kRows);
  if (scheme.act_order) tensors["weight_g_idx"] = group_map_tensor(matrix);
  return tensors;
}

TensorMap encode_bytes(const QuantizedMatrix& matrix, DType dtype) {
  const Tensor scales = Tensor::from_grid(dtype, matrix.scales);
  const bool integers = matrix.scheme.weights.element == Element::kInteger;
  return {{"weight", Tensor::from_grid(integers ? DType::kI8 : DType::kF8E4M3, matrix.levels)},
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
  if (scheme.weights.block_rows != 1) return scheme.weights.block_rows == 0 ? "tensor" : "block";
  return scheme.weights.group_size == 0 ? "channel" : "group";
}

const char* type_of(const Quantization& codes) {
  return codes.element == Element::kInteger ? "int" : "float";
}

Json input_activations(const Scheme& scheme) {
  if (!scheme.activations) return {};
  const ActivationQuantization& codes = *scheme.activations;
  Json inputs{{"num_bits", codes.bits},
              {"type", type_of(codes)},
              {"symmetric", codes.symmetric},
              {"strategy", codes.by_tensor() ? "tensor" : "token"},
              {"dynamic", !codes.is_static}};
  if (codes.group_size != 0)
    inputs.update({{"strategy", "group"}, {"group_size", codes.group_size}});
  return inputs;
}

const char* format_of(const Scheme& scheme) {
  if (scheme.weights.element == Element::kInteger)
    return scheme.activations ? "int-quantized" : "pack-quantized";
  return scheme.activations ? "float-quantized" : "naive-quantized";
}

Json config(const Scheme& scheme, const std::vector<std::string>& entries) {
  const std::string_view strategy = strategy_of(scheme);
  Json weights{
      {"num_bits", scheme.weights.bits},
      {"type", type_of(scheme.weights)},
      {"symmetric", scheme.weights.symmetric},
      {"strategy", strategy},
      {"group_size", strategy == "group" ? Json(scheme.weights.group_size) : Json()},
      {"actorder", scheme.act_order ? Json("group") : Json()},
      {"dynamic", false},
  };
  if (strategy == "block")
    weights["block_structure"] =
        Json::array({scheme.weights.block_rows, scheme.weights.group_size});
  const Json group{
      {"targets", Json::array({"Linear"})},
      {"weights", weights},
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

void state_static_order(Json& config, Index seed) {
  config["config_groups"]["group_0"]["weights"]["actorder"] = seed % 2 == 0 ? "weight" : "static";
}

}  // namespace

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
      .config = config,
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
      .config = config,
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
      .config =
          [](const Scheme& scheme, const std::vector<std::string>& entries) {
            Scheme asked = scheme;
            asked.activations = scheme.activations.value_or(usual_activations(scheme.weights));
            return config(asked, entries);
          },
      .activated = paired(id, {{integers(8, 0), kFormats}, {kByTensor, kFormats}}),
      .asks_for_activations = true,
      .encode_input = encode_input,
  };
}

}  // namespace qc
