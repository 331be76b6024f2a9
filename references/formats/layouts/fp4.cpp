// E2M1 weights, two in a byte with the even input in the low half. MXFP4 scales 32 of them by a
// power of two. NVFP4 scales 16 by an E4M3 number, and the whole matrix by a float32 one.

#include "references/formats/layouts/parts.hpp"

namespace qc {
namespace {

constexpr Index kMxGroup = kMxFp4.group_size;
constexpr Index kNvGroup = kNvFp4.group_size;

SharedWeights mx_weights(const Tensor& codes, const Tensor& scales, const Scheme& scheme,
                         MatrixSize size) {
  const auto scale = [scales, groups = scheme.weights.groups_in(size.cols)](Index row,
                                                                            Index group) {
    return load_element(DType::kF8E8M0, scales.data() + row * groups + group);
  };
  static const CodeLevels levels(4, [](std::uint32_t code) { return kE2m1fn.decode(code); });
  return weights_from(scheme, size, {codes_in_rows(codes, levels), scale});
}

TensorSpec codes_spec(MatrixSize size) {
  return {"weight", {DType::kU8}, {{size.rows, size.cols / 2}}};
}

TensorSpec exponents_spec(std::string suffix, MatrixSize size) {
  return {std::move(suffix),
          {DType::kU8, DType::kF8E8M0},
          {{size.rows, ceil_div(size.cols, kMxGroup)}}};
}

std::optional<MatrixSize> size_in_headers(const Scheme& /*scheme*/, const ShapeOf& shape_of) {
  return size_by_rows(shape_of("weight"), 2);
}

MatrixSize alignment(const Scheme& scheme) {
  return whole_groups(scheme);
}

std::optional<Scheme> quark_scheme(const JsonView& config, const JsonView& layer) {
  const JsonView spec = quark_weight_spec(config, layer);
  if (!spec.present() || spec["dtype"].text() != "fp4" ||
      spec["scale_format"].text_or("") != "e8m0" || spec["group_size"].integer_or(0) != kMxGroup) {
    return std::nullopt;
  }
  return Scheme{
      .layout = "quark-mxfp4", .weights = kMxFp4, .activations = quark_activations(layer)};
}

std::optional<Scheme> modelopt_scheme(const JsonView& /*config*/, const JsonView& entry) {
  const std::string algorithm = entry["quant_algo"].text_or("");
  const bool weight_only = algorithm == "W4A16_NVFP4";
  if ((algorithm != "NVFP4" && !weight_only) ||
      entry["group_size"].integer_or(kNvGroup) != kNvGroup) {
    return std::nullopt;
  }
  Scheme scheme{"modelopt-nvfp4", kNvFp4};
  if (!weight_only) scheme.activations = {kNvFp4, true};
  return scheme;
}

std::vector<TensorSpec> modelopt_tensors(const Scheme& scheme, MatrixSize size) {
  return {
      codes_spec(size),
      {"weight_scale", {DType::kF8E4M3}, {{size.rows, scheme.weights.groups_in(size.cols)}}},
      scalar_spec("weight_scale_2"),
      scalar_spec("input_scale", scheme.has_static_activations()),
  };
}

SharedWeights modelopt_weights(const StoredModule& module, const Scheme& scheme, MatrixSize size) {
  const auto scale =
      [of_group = scale_table(module.tensor("weight_scale"), scheme.weights.groups_in(size.cols)),
       of_matrix = module.tensor("weight_scale_2").at(0)](Index row, Index group) {
        return of_group(row, group) * of_matrix;
      };
  // ModelOpt reads both zeros as +0.
  static const CodeLevels levels(4, [](std::uint32_t code) { return kE2m1fn.decode(code) + 0.0; });
  return weights_from(scheme, size, {codes_in_rows(module.tensor("weight"), levels), scale});
}

std::vector<TensorSpec> gpt_oss_tensors(const Scheme& scheme, MatrixSize size) {
  return {
      {"blocks", {DType::kU8}, {{size.rows, scheme.weights.groups_in(size.cols), kMxGroup / 2}}},
      exponents_spec("scales", size)};
}

std::optional<MatrixSize> gpt_oss_size(const Scheme& /*scheme*/, const ShapeOf& shape_of) {
  const Shape blocks = shape_of("blocks").value_or(Shape{});
  if (blocks.size() != 3) return std::nullopt;
  return MatrixSize{blocks[0], blocks[1] * kMxGroup};
}

}  // namespace

std::vector<Decoder> fp4_decoders() {
  const auto quark_tensors = [](const Scheme&, MatrixSize size) {
    return std::vector{codes_spec(size), exponents_spec("weight_scale", size)};
  };
  const auto quark_weights = [](const StoredModule& module, const Scheme& scheme, MatrixSize size) {
    return mx_weights(module.tensor("weight"), module.tensor("weight_scale"), scheme, size);
  };
  const auto gpt_oss_scheme = [](const JsonView&, const JsonView&) {
    return std::optional(Scheme{"gpt-oss-mxfp4", kMxFp4});
  };
  const auto gpt_oss_weights = [](const StoredModule& module, const Scheme& scheme,
                                  MatrixSize size) {
    return mx_weights(module.tensor("blocks"), module.tensor("scales"), scheme, size);
  };
  return {{"quark-mxfp4", "quark", quark_scheme, quark_tensors, size_in_headers, alignment,
           quark_weights},
          {"modelopt-nvfp4", "modelopt", modelopt_scheme, modelopt_tensors, size_in_headers,
           alignment, modelopt_weights},
          {"gpt-oss-mxfp4", "mxfp4", gpt_oss_scheme, gpt_oss_tensors, gpt_oss_size, alignment,
           gpt_oss_weights}};
}

}  // namespace qc
