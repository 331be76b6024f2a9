// compressed-tensors, format "pack-quantized": integer codes in 32-bit words, low bits first.
// Format "int-quantized": a signed byte for each weight, which goes with int8 activations.
// Also what a group of its config asks for, where row_major.cpp reads the tensors.

#include <fmt/core.h>

#include "references/base/text.hpp"
#include "references/formats/layouts/parts.hpp"

namespace qc {
namespace {

std::string layout_id(Index bits) {
  return fmt::format("compressed-tensors-int{}", bits);
}

std::optional<Scheme> scheme_in(const JsonView& config, const JsonView& group) {
  const JsonView weights = group["weights"];
  const std::string format = group["format"].text_or(config["format"].text_or("pack-quantized"));
  const bool packed = format == "pack-quantized" || format == "mixed-precision";
  if (!weights.present() || !packed || weights["type"].text_or("int") != "int") return std::nullopt;

  const Index bits = weights["num_bits"].integer_or(8);
  const JsonView order = weights["actorder"];
  Scheme scheme{.layout = layout_id(bits),
                .weights = integers(bits, 0, weights["symmetric"].boolean_or(true)),
                .activations = compressed_tensors_activations(group)};
  const JsonView size = weights["group_size"];
  const std::string strategy =
      weights["strategy"].text_or(size.integer_or(-1) > 0 ? "group" : "channel");
  if (strategy == "channel") return scheme;
  if (strategy != "group") return std::nullopt;
  scheme.weights.group_size = size.integer_in(1, kLargestGroup);
  scheme.act_order = order.is_text() ? order.text() == "group" || order.text() == "dynamic"
                                     : order.boolean_or(false);
  return scheme;
}

std::vector<TensorSpec> tensors(const Scheme& scheme, MatrixSize size) {
  const Index per_word = kWordBits / scheme.weights.bits;
  const Index groups = scheme.weights.groups_in(size.cols);
  std::vector<TensorSpec> specs{
      {"weight_packed", {DType::kI32}, {{size.rows, ceil_div(size.cols, per_word)}}},
      {"weight_scale", scale_types(), {{size.rows, groups}}},
      {"weight_shape", {DType::kI64, DType::kI32}, {{2}}},
      {"weight_g_idx", {DType::kI32}, {{size.cols}}, scheme.act_order},
  };
  if (!scheme.weights.symmetric) {
    specs.push_back(
        {"weight_zero_point", {DType::kI32}, {{ceil_div(size.rows, per_word), groups}}});
  }
  if (scheme.has_static_activations()) specs.push_back(scalar_spec("input_scale"));
  return specs;
}

std::optional<MatrixSize> size_in_headers(const Scheme& scheme, const ShapeOf& shape_of) {
  return size_by_rows(shape_of("weight_packed"), kWordBits / scheme.weights.bits);
}

MatrixSize stored_size(const StoredModule& module) {
  const Tensor shape = module.tensor("weight_shape");
  const Index most_cols = std::ssize(module.tensor("weight_packed").bytes()) * 2;
  const auto plausible = [&](double size) {
    return size >= 1 && size <= static_cast<double>(most_cols);
  };
  if (shape.size() != 2 || !plausible(shape.at(0)) || !plausible(shape.at(1))) {
    module.reject("weight_shape", "does not hold the two sizes of weight_packed");
  }
  return {static_cast<Index>(shape.at(0)), static_cast<Index>(shape.at(1))};
}

MatrixSize alignment(const Scheme& scheme) {
  const Index per_word = kWordBits / scheme.weights.bits;
  return whole_groups(scheme, {scheme.weights.symmetric ? 1 : per_word, per_word});
}

SharedWeights decode(const StoredModule& module, const Scheme& scheme, MatrixSize size) {
  const Index bits = scheme.weights.bits;
  const Index groups = scheme.weights.groups_in(size.cols);
  WeightParts parts{
      .codes = codes_in_rows(module.tensor("weight_packed"), integer_levels(bits)),
      .scale = GroupTable(module.tensor("weight_scale"), groups),
      .zero = GroupTable(1U << (bits - 1)),
      .group_map = stored_group_map(module, "weight_g_idx", groups),
  };
  if (!scheme.weights.symmetric) {
    parts.zero = [=, zeros = module.tensor("weight_zero_point")](Index row, Index group) {
      return packed_code(zeros, group, groups, row, bits);
    };
  }
  return weights_from(scheme, size, std::move(parts));
}

std::optional<Scheme> w8a8_scheme(const JsonView& config, const JsonView& group) {
  const JsonView weights = group["weights"];
  const std::string strategy = weights["strategy"].text_or("tensor");
  if (group["format"].text_or(config["format"].text_or("")) != "int-quantized" ||
      !weights.present() || weights["type"].text_or("int") != "int" ||
      weights["num_bits"].integer_or(8) != 8 || !weights["symmetric"].boolean_or(true) ||
      (strategy != "channel" && strategy != "tensor")) {
    return std::nullopt;
  }
  return Scheme{.layout = "compressed-tensors-w8a8",
                .weights = {Element::kInteger, 8, 0, strategy == "tensor" ? 0 : 1},
                .activations = compressed_tensors_activations(group)};
}

std::vector<TensorSpec> w8a8_tensors(const Scheme& scheme, MatrixSize size) {
  TensorSpec scale = scalar_spec("weight_scale");
  if (!scheme.weights.by_tensor()) scale.shapes = {{size.rows, 1}};
  std::vector<TensorSpec> specs{{"weight", {DType::kI8}, {{size.rows, size.cols}}}, scale};
  if (!scheme.has_static_activations()) return specs;
  specs.push_back(scalar_spec("input_scale"));
  if (!scheme.activations->symmetric)
    specs.push_back({"input_zero_point", {DType::kI8, DType::kI32}, {Shape{}, Shape{1}}});
  return specs;
}

SharedWeights w8a8_weights(const StoredModule& module, const Scheme& scheme, MatrixSize size) {
  static const CodeLevels levels(
      8, [](std::uint32_t code) { return code - (code < 128 ? 0.0 : 256.0); });
  return weights_from(scheme, size,
                      {codes_in_rows(module.tensor("weight"), levels),
                       GroupTable(module.tensor("weight_scale"), 1)});
}

struct SmallFloat {
  std::string_view format;
  Quantization codes;
  std::string_view layout;
};

constexpr auto kSmallFloats = std::to_array<SmallFloat>({
    {"nvfp4-pack-quantized", kNvFp4, "compressed-tensors-nvfp4"},
    {"mxfp4-pack-quantized", kMxFp4, "compressed-tensors-mxfp4"},
    {"mxfp6-pack-quantized", kMxFp6E2m3, "compressed-tensors-mxfp6"},
    {"mxfp8-quantized", kMxFp8, "compressed-tensors-mxfp8"},
});

/// Null unless these arguments, of weights or of activations, are those of NVFP4 or of MX.
const SmallFloat* small_float_in(const JsonView& arguments) {
  if (arguments["type"].text_or("int") != "float" || !arguments["symmetric"].boolean_or(true))
    return nullptr;
  const auto* found = std::ranges::find_if(kSmallFloats, [&](const SmallFloat& type) {
    const bool two_levels = type.codes.scale == ScaleType::kE4m3;
    const std::string scale = two_levels ? "torch.float8_e4m3fn" : "torch.uint8";
    // Early releases state no type of scale. FP8 in groups then has float ones.
    return arguments["num_bits"].integer_or(8) == type.codes.bits &&
           arguments["group_size"].integer_or(0) == type.codes.group_size &&
           arguments["strategy"].text_or("group") == (two_levels ? "tensor_group" : "group") &&
           arguments["scale_dtype"].text_or(type.codes.bits < 8 ? scale : "") == scale;
  });
  return found == kSmallFloats.end() ? nullptr : found;
}

}  // namespace

std::optional<ActivationQuantization> compressed_tensors_activations(const JsonView& group) {
  const JsonView inputs = group["input_activations"];
  if (!inputs.present()) return std::nullopt;
  // "local" computes the scales of groups, under a stored one.
  const JsonView dynamic = inputs["dynamic"];
  const bool is_static = dynamic.is_text() ? dynamic.text() == "local" : !dynamic.boolean_or(false);
  if (const SmallFloat* type = small_float_in(inputs))
    return ActivationQuantization{type->codes, is_static};

  const std::string strategy = inputs["strategy"].text_or("");
  const Index bits = inputs["num_bits"].integer_or(8);
  const std::string type = inputs["type"].text_or("int");
  ActivationQuantization result{
      {.element = type == "int"                  ? Element::kInteger
                  : type == "float" && bits == 8 ? Element::kE4m3
                                                 : Element::kUnknown,
       .bits = bits,
       .group_size = strategy == "group" ? inputs["group_size"].integer_or(0) : 0,
       .block_rows = strategy == "tensor" ? 0 : 1,
       .symmetric = inputs["symmetric"].boolean_or(true)},
      is_static && !dynamic.is_text()};
  if (!lists("tensor token group", strategy)) result.element = Element::kUnknown;
  return result;
}

std::optional<Scheme> compressed_tensors_scheme(const JsonView& config, const JsonView& group) {
  const JsonView weights = group["weights"];
  if (!weights.present()) return std::nullopt;
  const std::string format = group["format"].text_or(config["format"].text_or("mixed-precision"));
  const std::optional<ActivationQuantization> activations = compressed_tensors_activations(group);
  if (const SmallFloat* type = small_float_in(weights)) {
    if (format != type->format && format != "mixed-precision") return std::nullopt;
    return Scheme{std::string(type->layout), type->codes, false, activations};
  }

  const JsonView order = weights["actorder"];
  if (!lists("int-quantized naive-quantized", format) || weights["type"].text_or("int") != "int" ||
      !weights["symmetric"].boolean_or(true) ||
      (order.is_text() ? !lists("weight static", order.text()) : order.boolean_or(false)))
    return std::nullopt;
  Quantization codes = integers(weights["num_bits"].integer_or(8), 0);
  const JsonView size = weights["group_size"];
  const std::string strategy = weights["strategy"].text_or(size.integer_or(-1) > 0 ? "group" : "");
  if (strategy == "group") codes.group_size = size.integer_in(1, kLargestGroup);
  if (strategy == "block") codes = in_blocks(codes, weights["block_structure"]);
  if (codes.bits == 4 && lists("group channel", strategy))
    return Scheme{"compressed-tensors-int4-bytes", codes, false, activations};
  if (codes.bits == 8 && codes.group_size != 0)
    return Scheme{"compressed-tensors-w8a8-groups", codes, false, activations};
  return std::nullopt;
}

std::vector<Decoder> compressed_tensors_decoders() {
  const std::string method = "compressed-tensors";
  return {
      {layout_id(4), method, scheme_in, tensors, size_in_headers, alignment, decode, stored_size},
      {layout_id(8), method, scheme_in, tensors, size_in_headers, alignment, decode, stored_size},
      unpacked_decoder(method + "-w8a8", method, w8a8_scheme, w8a8_tensors, w8a8_weights)};
}

}  // namespace qc
