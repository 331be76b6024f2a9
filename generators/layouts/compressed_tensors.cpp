// compressed-tensors: integers packed in words, and FP8 as it is.

#include "generators/layouts/compressed_tensors.hpp"

#include <fmt/core.h>

#include "generators/layouts/parts.hpp"

namespace qc {
namespace {

TensorMap encode_integers(const QuantizedMatrix& matrix, DType dtype) {
  const Scheme& scheme = matrix.scheme;
  const Shape shape{matrix.rows(), matrix.cols()};
  TensorMap tensors{
      {"weight_packed", packed_words(matrix.levels, scheme.bits, Along::kCols)},
      {"weight_scale", Tensor::from_grid(dtype, matrix.scales)},
      {"weight_shape", Tensor::from_bits<Index>(DType::kI64, {2}, shape)},
  };
  if (!scheme.symmetric)
    tensors["weight_zero_point"] = packed_words(matrix.zeros, scheme.bits, Along::kRows);
  if (scheme.act_order) tensors["weight_g_idx"] = group_map_tensor(matrix);
  return tensors;
}

TensorMap encode_fp8(const QuantizedMatrix& matrix, DType dtype) {
  const Tensor scales = Tensor::from_grid(dtype, matrix.scales);
  return {{"weight", Tensor::from_grid(DType::kF8E4M3, matrix.levels)},
          {"weight_scale", matrix.scheme.block_rows == 0 ? scales.reshaped({1}) : scales}};
}

std::string_view strategy_of(const Scheme& scheme) {
  if (scheme.block_rows != 1) return scheme.block_rows == 0 ? "tensor" : "block";
  return scheme.group_size == 0 ? "channel" : "group";
}

JsonValue config(const Scheme& scheme, const std::vector<std::string>& entries) {
  return compressed_tensors_config(scheme, entries,
                                   scheme.act_order ? JsonValue("group") : JsonValue());
}

}  // namespace

JsonValue compressed_tensors_config(const Scheme& scheme, const std::vector<std::string>& entries,
                                    const JsonValue& actorder) {
  const bool fp8 = scheme.layout == "compressed-tensors-fp8";
  const std::string_view strategy = strategy_of(scheme);
  JsonValue weights = JsonValue::object({
      {"num_bits", scheme.bits},
      {"type", fp8 ? "float" : "int"},
      {"symmetric", scheme.symmetric},
      {"strategy", strategy},
      {"group_size", strategy == "group" ? JsonValue(scheme.group_size) : JsonValue()},
      {"actorder", actorder},
      {"dynamic", false},
  });
  if (strategy == "block")
    weights.set("block_structure", JsonValue::list({scheme.block_rows, scheme.group_size}));
  const JsonValue group = JsonValue::object({
      {"targets", JsonValue::list({"Linear"})},
      {"weights", weights},
      {"input_activations", JsonValue()},
      {"output_activations", JsonValue()},
  });
  return JsonValue::object({
      {"quant_method", "compressed-tensors"},
      // The library says "float-quantized" only if activations are quantized too.
      {"format", fp8 ? "naive-quantized" : "pack-quantized"},
      {"quantization_status", "compressed"},
      {"config_groups", JsonValue::object({{"group_0", group}})},
      {"ignore", JsonValue::list_of(entries)},
  });
}

Encoder pack_quantized_encoder(Index bits) {
  const std::string id = fmt::format("compressed-tensors-int{}", bits);
  return {
      .id = id,
      .summary = fmt::format("compressed-tensors, {}-bit integers packed in int32", bits),
      .quant_method = "compressed-tensors",
      .exclusion_key = "ignore",
      .schemes = integer_schemes(id, bits),
      .code_book = unsigned_codes,
      .storable_scale = scale_in_model_type,
      .encode = encode_integers,
      .config = config,
  };
}

Encoder compressed_tensors_fp8_encoder() {
  const std::string id = "compressed-tensors-fp8";
  return {
      .id = id,
      .summary = "compressed-tensors, E4M3 with a scale for each channel, tensor or block",
      .quant_method = "compressed-tensors",
      .exclusion_key = "ignore",
      .schemes = {{id, 8, 0, 1}, {id, 8, 0, 0}, {id, 8, 128, 128}},
      .code_book = float_codes,
      .storable_scale = scale_in_model_type,
      .encode = encode_fp8,
      .config = config,
  };
}

}  // namespace qc
