// compressed-tensors, format "pack-quantized": integer codes in 32-bit words, low bits first.
// Format "int-quantized": a signed byte for each weight, which goes with int8 activations.

#include <fmt/core.h>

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
      .scale = scale_table(module.tensor("weight_scale"), groups),
      .zero = [bits](Index, Index) { return 1U << (bits - 1); },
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
                       scale_table(module.tensor("weight_scale"), 1)});
}

}  // namespace

std::vector<Decoder> compressed_tensors_decoders() {
  const std::string method = "compressed-tensors";
  return {
      {layout_id(4), method, scheme_in, tensors, size_in_headers, alignment, decode, stored_size},
      {layout_id(8), method, scheme_in, tensors, size_in_headers, alignment, decode, stored_size},
      unpacked_decoder(method + "-w8a8", method, w8a8_scheme, w8a8_tensors, w8a8_weights)};
}

}  // namespace qc
