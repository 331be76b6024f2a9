// The layouts that keep a row's codes side by side, and a table of scales beside them. They differ
// in the names of their tensors and in their configs, so each is a row of layouts().

#include <algorithm>
#include <numbers>

#include "generators/layouts/global_scales.hpp"
#include "generators/layouts/parts.hpp"
#include "references/quant/quantizer.hpp"

namespace qc {
namespace {

/// How a tool names and shapes what it writes.
struct Tool {
  std::string_view quant_method;
  std::string_view name;
  decltype(Encoder::config) config;
  /// Of codes that share bytes. Others are "weight".
  std::string_view packed_codes = "weight";
  std::string_view scales = "weight_scale";
  /// NVFP4's scales of the whole matrix and of its inputs, and whether they divide.
  std::string_view global_scale = "weight_scale_2";
  std::string_view global_input_scale = "input_scale";
  bool divides = false;
  /// One value is [1], a scale for each channel is [N, 1], and float scales have the model's type.
  /// Otherwise they are [], [N] and float32.
  bool as_compressed_tensors = false;
  /// Integers have a `weight_zero_point` even if it is 0.
  bool always_has_zero_points = false;
  /// Scales of blocks are [blocks, 1, groups, 1].
  bool has_four_dimensions = false;
};

constexpr Tool like_compressed_tensors(std::string_view method, std::string_view name,
                                       decltype(Encoder::config) config) {
  return {.quant_method = method,
          .name = name,
          .config = config,
          .packed_codes = "weight_packed",
          .global_scale = "weight_global_scale",
          .global_input_scale = "input_global_scale",
          .divides = true,
          .as_compressed_tensors = true};
}

Json mxfp8_config(const Scheme& /*scheme*/, const std::vector<std::string>& entries) {
  return Json{{"quant_method", "mxfp8"},
              {"activation_scheme", "dynamic"},
              {"weight_block_size", Json::array({1, kMxFp8.group_size})},
              {"ignored_layers", entries}};
}

constexpr Tool kCompressedTensors =
    like_compressed_tensors("compressed-tensors", "compressed-tensors", compressed_tensors_config);
constexpr Tool kAutoRound = like_compressed_tensors("auto-round", "AutoRound", auto_round_config);
constexpr Tool kModelOpt{.quant_method = "modelopt",
                         .name = "NVIDIA ModelOpt",
                         .config = modelopt_config,
                         .has_four_dimensions = true};
constexpr Tool kQuark{.quant_method = "quark",
                      .name = "AMD Quark",
                      .config = quark_config,
                      .global_input_scale = "input_scale_2",
                      .always_has_zero_points = true};
constexpr Tool kMiniMax{.quant_method = "mxfp8",
                        .name = "MiniMax",
                        .config = mxfp8_config,
                        .scales = "weight_scale_inv"};

struct Layout {
  std::string id;
  const Tool* tool;
  std::string_view summary;
  std::vector<Pairing> pairings;
  bool asks_for_activations = false;
};

const std::vector<Layout>& layouts() {
  constexpr std::string_view kNv = "E2M1 with an E4M3 scale for each 16 and a float32 one for all";
  constexpr std::string_view kMx4 = "E2M1 with a power-of-two scale for each 32";
  constexpr std::string_view kE2m3 = "E2M3 with a power-of-two scale for each 32";
  constexpr std::string_view kMx8 = "E4M3 with a power-of-two scale for each 32";
  constexpr std::string_view kBlocks = "E4M3 with a float32 scale for each block";
  constexpr std::string_view kInt8 =
      "int8-token int8-static int8-token-asymmetric int8-static-asymmetric";
  constexpr Quantization kInt8ByTensor{Element::kInteger, 8, 0, 0};
  constexpr Quantization kAsymmetricInt8ByTensor{Element::kInteger, 8, 0, 0, false};
  constexpr Quantization kInt8ByBlock{Element::kInteger, 8, 128, 128};
  static const std::vector<Layout> all{
      {"compressed-tensors-nvfp4", &kCompressedTensors, kNv, {{kNvFp4, "nvfp4"}}},
      {"compressed-tensors-mxfp4", &kCompressedTensors, kMx4, {{kMxFp4, "mxfp4 mxfp8"}}},
      {"compressed-tensors-mxfp6", &kCompressedTensors, kE2m3, {{kMxFp6E2m3, "mxfp8 mxfp6-e2m3"}}},
      {"compressed-tensors-mxfp8", &kCompressedTensors, kMx8, {{kMxFp8, "mxfp8"}}},
      {"compressed-tensors-int4-bytes", &kCompressedTensors, "4-bit integers, each in a byte",
       w4a8_pairings()},
      {"compressed-tensors-w8a8-groups",
       &kCompressedTensors,
       "int8 by group or block, with int8 activations",
       {{integers(8, 128), "int8-group128 int8-token"}, {kInt8ByBlock, "int8-group128"}},
       true},
      {"modelopt-fp8", &kModelOpt, "E4M3 with one float32 scale", {{kFp8ByTensor, "fp8-static"}}},
      {"modelopt-fp8-channel",
       &kModelOpt,
       "E4M3 with a float32 scale for each channel",
       {{kFp8ByRow, "fp8-token"}},
       true},
      {"modelopt-fp8-block", &kModelOpt, kBlocks, {{fp8_blocks(128, 128)}}},
      {"modelopt-mxfp8", &kModelOpt, kMx8, {{kMxFp8, "mxfp8"}}, true},
      {"modelopt-mxfp4", &kModelOpt, kMx4, {{kMxFp4, "mxfp4 fp8-static"}}},
      {"modelopt-int8",
       &kModelOpt,
       "int8 by group or channel",
       {{integers(8, 32)},
        {integers(8, 64)},
        {integers(8, 128)},
        {integers(8, 16)},
        {integers(8, 0)}}},
      {"quark-nvfp4", &kQuark, kNv, {{kNvFp4, "nvfp4"}}},
      {"quark-mxfp6-e2m3", &kQuark, kE2m3, {{kMxFp6E2m3, "mxfp6-e2m3"}}},
      {"quark-mxfp6-e3m2",
       &kQuark,
       "E3M2 with a power-of-two scale for each 32",
       {{kMxFp6E3m2, "mxfp6-e3m2"}}},
      {"quark-mxfp8", &kQuark, kMx8, {{kMxFp8, "mxfp8"}}},
      {"quark-fp8-block", &kQuark, kBlocks, {{fp8_blocks(128, 128), "fp8-group128"}}},
      {"quark-int8",
       &kQuark,
       "int8 by channel or tensor",
       {{integers(8, 0), kInt8},
        {kInt8ByTensor, kInt8},
        {integers(8, 0, false)},
        {kAsymmetricInt8ByTensor}}},
      {"auto-round-nvfp4", &kAutoRound, kNv, {{kNvFp4, "nvfp4"}}},
      {"auto-round-mxfp4", &kAutoRound, kMx4, {{kMxFp4, "mxfp4"}}},
      {"auto-round-mxfp8", &kAutoRound, kMx8, {{kMxFp8, "mxfp8"}}},
      {"mxfp8", &kMiniMax, kMx8, {{kMxFp8, "mxfp8"}}, true},
  };
  return all;
}

const Tool& tool_of(const Scheme& scheme) {
  return *find_by_id(layouts(), scheme.layout, "layout").tool;
}

/// Unsigned codes as int8, with the middle one at 0.
Tensor signed_bytes(const Levels& codes, Index bits) {
  const auto middle = static_cast<float>(1U << (bits - 1));
  return codes.mapped([&](float code) { return code - middle; }).as_tensor(DType::kI8);
}

/// uint8 [rows, cols * 3 / 4]. The columns fill whole words.
Tensor packed_six_bits(const Levels& levels, const Minifloat& format) {
  const Levels codes = levels.mapped([&](float level) { return format.encode(level); });
  const Tensor words = packed_words(codes, 6, Along::kCols);
  return Tensor::from_bits(DType::kU8, {levels.rows(), levels.cols() / 4 * 3}, words.bytes());
}

TensorMap codes_of(const QuantizedMatrix& matrix, const Tool& tool) {
  const Quantization& weights = matrix.scheme.weights;
  if (weights.element == Element::kInteger)
    return {{"weight", signed_bytes(matrix.levels, weights.bits)}};
  if (weights.bits == 8) return {{"weight", matrix.levels.as_tensor(DType::kF8E4M3)}};
  return {{std::string(tool.packed_codes),
           weights.bits == 4 ? packed_e2m1(matrix.levels)
                             : packed_six_bits(matrix.levels, minifloat_of(weights))}};
}

Shape shape_of_scales(const QuantizedMatrix& matrix, const Tool& tool) {
  const Quantization& weights = matrix.scheme.weights;
  const Index blocks = matrix.scales.rows();
  if (weights.block_rows > 1 && tool.has_four_dimensions) return {blocks, 1, matrix.groups(), 1};
  if (weights.group_size != 0 || tool.as_compressed_tensors) return {blocks, matrix.groups()};
  return weights.by_tensor() ? Shape{} : Shape{blocks};
}

Tensor one_value(const Tool& tool, DType dtype, double value) {
  return scalar_tensor(dtype, value).reshaped(tool.as_compressed_tensors ? Shape{1} : Shape{});
}

Tensor global_scale(const Tool& tool, double multiplier) {
  return one_value(tool, DType::kF32, tool.divides ? 1 / multiplier : multiplier);
}

TensorMap encode(const QuantizedMatrix& matrix, DType dtype) {
  const Tool& tool = tool_of(matrix.scheme);
  const Quantization& weights = matrix.scheme.weights;
  TensorMap tensors = codes_of(matrix, tool);
  Tensor& scales = tensors[std::string(tool.scales)];
  if (weights.scale == ScaleType::kE4m3) {
    scales = scales_in_e4m3(matrix);
    tensors.emplace(tool.global_scale, global_scale(tool, matrix.matrix_scale));
  } else if (weights.scale == ScaleType::kE8m0) {
    scales = exponent_bytes(matrix.scales);
  } else {
    scales = Tensor::from_grid(tool.as_compressed_tensors ? dtype : DType::kF32, matrix.scales)
                 .reshaped(shape_of_scales(matrix, tool));
  }
  if (weights.element == Element::kInteger && tool.always_has_zero_points)
    tensors["weight_zero_point"] = signed_bytes(Levels(matrix.zeros), 8).reshaped(scales.shape());
  return tensors;
}

TensorMap encode_input(const Scheme& scheme, const InputScale& stored, DType /*dtype*/) {
  const Tool& tool = tool_of(scheme);
  if (scheme.activations->scale == ScaleType::kE4m3)
    return {{std::string(tool.global_input_scale), global_scale(tool, stored.scale)}};
  TensorMap tensors{{"input_scale", one_value(tool, DType::kF32, stored.scale)}};
  if (scheme.activations->element == Element::kInteger)
    tensors["input_zero_point"] = one_value(tool, DType::kI8, stored.zero_point);
  return tensors;
}

Encoder encoder_for(const Layout& layout) {
  const Quantization& first = layout.pairings.front().weights;
  Encoder encoder{.id = layout.id,
                  .summary = std::string(layout.tool->name).append(", ").append(layout.summary),
                  .quant_method = std::string(layout.tool->quant_method),
                  .code_book = first.element == Element::kInteger ? unsigned_codes : float_codes,
                  .storable_scale = scale_in_model_type,
                  .encode = encode,
                  .config = layout.tool->config,
                  .has_matrix_scale = first.scale == ScaleType::kE4m3,
                  .activated = paired(layout.id, layout.pairings),
                  .asks_for_activations = layout.asks_for_activations,
                  .encode_input = encode_input};
  if (first.scale == ScaleType::kE8m0) encoder.storable_scale = scale_as_exponent;
  if (first.scale == ScaleType::kE4m3) encoder.storable_scale = scale_in_e4m3;
  for (const Pairing& pairing : layout.pairings)
    encoder.schemes.push_back({layout.id, pairing.weights});
  return encoder;
}

}  // namespace

std::vector<Encoder> row_major_encoders() {
  std::vector<Encoder> found(layouts().size());
  std::ranges::transform(layouts(), found.begin(), encoder_for);
  return found;
}

double storable_global_scale(const Scheme& scheme, double scale) {
  const auto layout = std::ranges::find(layouts(), scheme.layout, &Layout::id);
  if (layout == layouts().end() || !layout->tool->divides ||
      scheme.weights.scale != ScaleType::kE4m3)
    return scale;
  return power_of_two(exponent_of(scale * std::numbers::sqrt2));
}

}  // namespace qc
