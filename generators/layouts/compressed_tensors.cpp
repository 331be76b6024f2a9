// compressed-tensors, format "pack-quantized".

#include <fmt/core.h>

#include "generators/layouts/encoder.hpp"

namespace qc {
namespace {

enum class Along { kRows, kCols };

/// Puts neighbouring codes in one word, the first in the lowest bits.
Tensor packed(const Grid<float>& codes, Index bits, Along along) {
  const Index down = along == Along::kRows ? 32 / bits : 1;
  const Index across = along == Along::kCols ? 32 / bits : 1;
  Grid<std::uint32_t> words(ceil_div(codes.rows(), down), ceil_div(codes.cols(), across));
  for (Index row = 0; row < codes.rows(); ++row) {
    for (Index col = 0; col < codes.cols(); ++col) {
      const Index slot = row % down + col % across;
      words(row / down, col / across) |= static_cast<std::uint32_t>(codes(row, col))
                                         << (slot * bits);
    }
  }
  return Tensor::from_bits<std::uint32_t>(DType::kI32, {words.rows(), words.cols()}, words.cells());
}

TensorMap encode(const QuantizedMatrix& matrix, DType dtype) {
  const Scheme& scheme = matrix.scheme;
  const Shape shape{matrix.rows(), matrix.cols()};
  TensorMap tensors{
      {"weight_packed", packed(matrix.levels, scheme.bits, Along::kCols)},
      {"weight_scale", Tensor::from_grid(dtype, matrix.scales)},
      {"weight_shape", Tensor::from_bits<Index>(DType::kI64, {2}, shape)},
  };
  if (!scheme.symmetric)
    tensors["weight_zero_point"] = packed(matrix.zeros, scheme.bits, Along::kRows);
  if (scheme.act_order) {
    tensors["weight_g_idx"] = Tensor::generate(DType::kI32, {matrix.cols()}, [&](Index col) {
      return static_cast<double>(matrix.group_map[col]);
    });
  }
  return tensors;
}

JsonValue config(const Scheme& scheme, const std::vector<std::string>& float_modules) {
  const bool grouped = scheme.group_size != 0;
  const JsonValue weights = JsonValue::object({
      {"num_bits", scheme.bits},
      {"type", "int"},
      {"symmetric", scheme.symmetric},
      {"strategy", grouped ? "group" : "channel"},
      {"group_size", grouped ? JsonValue(scheme.group_size) : JsonValue()},
      {"actorder", scheme.act_order ? JsonValue("group") : JsonValue()},
      {"dynamic", false},
  });
  const JsonValue group = JsonValue::object({
      {"targets", JsonValue::list({"Linear"})},
      {"weights", weights},
      {"input_activations", JsonValue()},
      {"output_activations", JsonValue()},
  });
  return JsonValue::object({
      {"quant_method", "compressed-tensors"},
      {"format", "pack-quantized"},
      {"quantization_status", "compressed"},
      {"config_groups", JsonValue::object({{"group_0", group}})},
      {"ignore", JsonValue::list_of(float_modules)},
  });
}

}  // namespace

Encoder pack_quantized_encoder(Index bits) {
  Encoder encoder{
      .id = fmt::format("compressed-tensors-int{}", bits),
      .summary = fmt::format("compressed-tensors, {}-bit integers packed in int32", bits),
      .code_book = unsigned_codes,
      .storable_scale = [](double scale, DType dtype) { return round_to(dtype, scale); },
      .encode = encode,
      .config = config,
  };
  for (const bool act_order : {false, true}) {
    for (const bool symmetric : {true, false}) {
      for (const Index group_size : {32, 64, 128, 16, 0}) {
        if (act_order && group_size == 0) continue;
        encoder.schemes.push_back({encoder.id, bits, group_size, 1, symmetric, act_order});
      }
    }
  }
  return encoder;
}

}  // namespace qc
