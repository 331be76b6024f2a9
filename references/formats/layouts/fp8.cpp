// E4M3 weights times a scale for each tensor, channel or block. The layouts differ only in their
// configs, and in the scale's name and shape.

#include "references/formats/layouts/parts.hpp"
#include "references/formats/methods/method.hpp"

namespace qc {
namespace {

Scheme per_tensor(std::string layout, const std::optional<ActivationQuantization>& activations) {
  return {.layout = std::move(layout), .weights = kFp8ByTensor, .activations = activations};
}

Scheme per_channel(Scheme scheme) {
  scheme.weights.block_rows = 1;
  return scheme;
}

Scheme per_block(Scheme scheme, const JsonView& block) {
  scheme.weights = in_blocks(scheme.weights, block);
  return scheme;
}

std::optional<Scheme> float_quantized_scheme(const JsonView& config, const JsonView& group) {
  const JsonView weights = group["weights"];
  const std::string format = group["format"].text_or(config["format"].text_or("float-quantized"));
  const bool unpacked =
      format == "float-quantized" || format == "naive-quantized" || format == "mixed-precision";
  if (!unpacked || weights["type"].text_or("int") != "float" ||
      weights["num_bits"].integer_or(8) != 8 || !weights["symmetric"].boolean_or(true)) {
    return std::nullopt;
  }
  const Scheme scheme = per_tensor("compressed-tensors-fp8", compressed_tensors_activations(group));
  const std::string strategy = weights["strategy"].text_or("tensor");
  if (strategy == "channel") return per_channel(scheme);
  if (strategy == "block") return per_block(scheme, weights["block_structure"]);
  return strategy == "tensor" ? std::optional(scheme) : std::nullopt;
}

std::optional<Scheme> fp8_scheme(const JsonView& config, const JsonView& /*entry*/) {
  if (config["fmt"].text_or("e4m3").find("e4m3") == std::string::npos) return std::nullopt;
  const bool stored = config["activation_scheme"].text_or("dynamic") == "static";
  const JsonView block = config["weight_block_size"];
  Scheme scheme = block.present() ? per_block(per_tensor("fp8-block", {}), block)
                                  : per_tensor("fp8-tensor", {});
  scheme.activations =
      stored ? static_activations(scheme.weights) : usual_activations(scheme.weights);
  return scheme;
}

std::optional<Scheme> fbgemm_scheme(const JsonView& /*config*/, const JsonView& /*entry*/) {
  return per_channel(per_tensor("fp8-channel", usual_activations(kFp8ByRow)));
}

/// "inv" is the inverse of what the quantizer multiplied by, so it too multiplies the codes,
/// unless the config says otherwise.
std::string scale_name(const Scheme& scheme) {
  return scheme.layout == "fp8-block" ? "weight_scale_inv" : "weight_scale";
}

std::vector<TensorSpec> tensors(const Scheme& scheme, MatrixSize size) {
  TensorSpec scale = scalar_spec(scale_name(scheme));
  if (scheme.weights.block_rows != 0)
    scale.shapes = {{scheme.weights.blocks_in(size.rows), scheme.weights.groups_in(size.cols)}};
  if (scheme.weights.block_rows == 1 && scheme.layout == "quark-fp8")
    scale.shapes.insert(scale.shapes.begin(), {size.rows});
  if (scheme.layout == "fp8-block") scale.dtypes.push_back(DType::kF8E8M0);

  std::vector<TensorSpec> specs{{"weight", {DType::kF8E4M3}, {{size.rows, size.cols}}}, scale};
  if (scheme.has_static_activations()) specs.push_back(scalar_spec("input_scale"));
  return specs;
}

SharedWeights decode(const StoredModule& module, const Scheme& scheme, MatrixSize size) {
  static const CodeLevels levels(8, [](std::uint32_t code) { return kE4m3fn.decode(code); });
  const Tensor scales = module.tensor(scale_name(scheme));
  auto scale = GroupTable(scales, scheme.weights.groups_in(size.cols));
  if (scales_divide(module.checkpoint().quantization_config()))
    scale = [stored = scale](Index block, Index group) { return 1 / stored.at(block, group); };
  return weights_from(scheme, size, {codes_in_rows(module.tensor("weight"), levels), scale});
}

}  // namespace

std::vector<Decoder> fp8_decoders() {
  return {unpacked_decoder("compressed-tensors-fp8", "compressed-tensors", float_quantized_scheme,
                           tensors, decode),
          unpacked_decoder("quark-fp8", "quark", quark_scheme, tensors, decode),
          unpacked_decoder("fp8-tensor", "fp8", fp8_scheme, tensors, decode),
          unpacked_decoder("fp8-channel", "fbgemm_fp8", fbgemm_scheme, tensors, decode),
          unpacked_decoder("fp8-block", "fp8", fp8_scheme, tensors, decode)};
}

}  // namespace qc
