// NVIDIA ModelOpt: what each `quant_algo` stands for, and its 4-bit integers, of which a byte holds
// two outputs. Its other layouts are in row_major.cpp.

#include "references/base/text.hpp"
#include "references/formats/layouts/parts.hpp"
#include "references/quant/activation_formats.hpp"

namespace qc {
namespace {

struct Algorithm {
  /// In lower case.
  std::string_view id;
  std::string_view layout;
  /// With the group size that holds where the config states none.
  Quantization weights;
  std::string_view activations = kFloatActivations;
};

constexpr auto kAlgorithms = std::to_array<Algorithm>({
    {"nvfp4", "modelopt-nvfp4", kNvFp4, "nvfp4"},
    {"w4a16_nvfp4", "modelopt-nvfp4", kNvFp4},
    {"fp8", "modelopt-fp8", kFp8ByTensor, "fp8-static"},
    {"w8a16_fp8", "modelopt-fp8", kFp8ByTensor},
    {"fp8_per_channel_per_token", "modelopt-fp8-channel", kFp8ByRow, "fp8-token"},
    {"fp8_pb_wo", "modelopt-fp8-block", fp8_blocks(128, 128)},
    {"mxfp8", "modelopt-mxfp8", kMxFp8, "mxfp8"},
    {"mxfp4", "modelopt-mxfp4", kMxFp4, "mxfp4"},
    {"w4a16_mxfp4", "modelopt-mxfp4", kMxFp4},
    {"w4a8_mxfp4_fp8", "modelopt-mxfp4", kMxFp4, "fp8-static"},
    {"w8a16", "modelopt-int8", integers(8, 0)},
    {"int8_pb_wo", "modelopt-int8", integers(8, 128)},
    {"w4a16_awq", "modelopt-int4", integers(4, 128)},
});

std::vector<TensorSpec> int4_tensors(const Scheme& scheme, MatrixSize size) {
  return {{"weight", {DType::kU8}, {{size.rows / 2, size.cols}}},
          {"weight_scale", scale_types(), {{size.rows, scheme.weights.groups_in(size.cols)}}}};
}

std::optional<MatrixSize> int4_size(const Scheme& /*scheme*/, const ShapeOf& shape_of) {
  std::optional<MatrixSize> size = size_by_rows(shape_of("weight"), 1);
  if (size) size->rows *= 2;
  return size;
}

SharedWeights int4_weights(const StoredModule& module, const Scheme& scheme, MatrixSize size) {
  // Flipping the sign bit of two's complement adds 8.
  static const CodeLevels even(8, [](std::uint32_t code) -> double { return code % 16 ^ 8U; });
  const auto read = [size, pairs = module.tensor("weight")](Index row,
                                                            std::vector<std::byte>& scratch) {
    const std::byte* source = pairs.data() + row / 2 * size.cols;
    scratch.resize(size.cols);
    for (std::byte& code : scratch) code = *source++ >> row % 2 * 4;
    return scratch.data();
  };
  return weights_from(
      scheme, size,
      {{read, &even},
       GroupTable(module.tensor("weight_scale"), scheme.weights.groups_in(size.cols)),
       GroupTable(8)});
}

}  // namespace

std::optional<Scheme> modelopt_scheme(const JsonView& /*config*/, const JsonView& entry) {
  const auto* algorithm =
      std::ranges::find(kAlgorithms, lower_case(entry["quant_algo"].text_or("")), &Algorithm::id);
  if (algorithm == kAlgorithms.end() || entry["has_zero_point"].boolean_or(false))
    return std::nullopt;
  Quantization weights = algorithm->weights;
  // Releases state a size even for algorithms that have no groups.
  if (const JsonView stated = entry["group_size"]; stated.present() && weights.group_size != 0) {
    if (weights.scale != ScaleType::kFloat && stated.integer() != weights.group_size)
      return std::nullopt;
    weights.group_size = stated.integer_in(1, kLargestGroup);
    if (weights.block_rows > 1) weights.block_rows = weights.group_size;
  }
  return Scheme{std::string(algorithm->layout), weights, false,
                activations_named(algorithm->activations)};
}

Decoder modelopt_int4_decoder() {
  const auto alignment = [](const Scheme& scheme) { return whole_groups(scheme, {2, 1}); };
  return {"modelopt-int4", "modelopt", modelopt_scheme, int4_tensors,
          int4_size,       alignment,  int4_weights};
}

}  // namespace qc
