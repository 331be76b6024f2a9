// AMD Quark: the scheme that a layer's config asks for. Its tensors are read in row_major.cpp,
// fp8.cpp and awq.cpp.

#include "references/base/text.hpp"
#include "references/formats/layouts/parts.hpp"

namespace qc {
namespace {

constexpr Quantization kUnknown{.element = Element::kUnknown};

struct NumberType {
  std::string_view id;
  Element element;
  Index bits;
};

constexpr auto kNumberTypes = std::to_array<NumberType>({
    {"fp8_e4m3", Element::kE4m3, 8},
    {"fp6_e3m2", Element::kE3m2, 6},
    {"fp6_e2m3", Element::kE2m3, 6},
    {"fp4", Element::kE2m1, 4},
    {"int8", Element::kInteger, 8},
    {"int4", Element::kInteger, 4},
    {"uint4", Element::kInteger, 4},
});

/// Its rows are a weight's outputs, and an input's tokens.
Quantization stage_of(const JsonView& spec, bool of_weights) {
  const std::string type = spec["dtype"].text_or("");
  const auto* number = std::ranges::find(kNumberTypes, type, &NumberType::id);
  const std::string scale = spec["scale_format"].text_or("float32");
  if (number == kNumberTypes.end() || !lists("float32 e8m0", scale)) return kUnknown;
  Quantization codes{.element = number->element,
                     .bits = number->bits,
                     .scale = scale == "e8m0" ? ScaleType::kE8m0 : ScaleType::kFloat};
  if (codes.element == Element::kInteger) {
    codes.symmetric = spec["symmetric"].boolean_or(type != "uint4");
    // At 4 bits, symmetry also tells a decoder whether the codes have a sign.
    if ((codes.bits == 4 && codes.symmetric == (type == "uint4")) ||
        spec["zero_point_type"].text_or("int32") != "int32")
      return kUnknown;
  }

  const std::string unit = spec["qscheme"].text_or("");
  const Index axis = spec["ch_axis"].integer_or(unit == "per_group" ? -1 : 0);
  if (unit == "per_tensor") {
    codes.block_rows = 0;
  } else if (unit == "per_group" && (axis == -1 || axis == 1)) {
    codes.group_size = spec["group_size"].integer_in(1, kLargestGroup);
  } else if (unit == "per_block") {
    codes = in_blocks(codes, spec["block_size"]);
  } else if (unit != "per_channel" || (of_weights && axis != 0)) {
    return kUnknown;
  }
  return codes;
}

/// A list has several stages. The only known one is NVFP4, whose second quantizes the scales.
Quantization quantization_of(const JsonView& spec, bool of_weights) {
  if (spec.is_object()) return stage_of(spec, of_weights);
  if (!spec.is_list() || spec.size() != 2) return kUnknown;
  const std::vector<JsonView> stages = spec.items();
  Quantization codes = stage_of(stages[0], of_weights);
  codes.scale = ScaleType::kE4m3;
  const bool scales_in_e4m3 = stages[1]["is_scale_quant"].boolean_or(false) &&
                              stage_of(stages[1], of_weights) == kFp8ByTensor;
  return codes == kNvFp4 && scales_in_e4m3 ? codes : kUnknown;
}

std::optional<ActivationQuantization> activations_of(const JsonView& layer) {
  if (!layer.first_of({"input_tensors", "output_tensors"}).present()) return std::nullopt;
  const JsonView inputs = layer["input_tensors"];
  const Quantization codes = quantization_of(inputs, false);
  if (codes == kUnknown) return ActivationQuantization{codes};
  const JsonView last = inputs.is_list() ? inputs.items().back() : inputs;
  return ActivationQuantization{codes, !last["is_dynamic"].boolean_or(false)};
}

/// Empty if there is none.
std::string layout_of(const Quantization& weights, const JsonView& config) {
  for (const auto& [codes, layout] :
       {std::pair(kMxFp4, "quark-mxfp4"), std::pair(kMxFp6E2m3, "quark-mxfp6-e2m3"),
        std::pair(kMxFp6E3m2, "quark-mxfp6-e3m2"), std::pair(kMxFp8, "quark-mxfp8"),
        std::pair(kNvFp4, "quark-nvfp4"), std::pair(kFp8ByRow, "quark-fp8"),
        std::pair(kFp8ByTensor, "quark-fp8")}) {
    if (weights == codes) return layout;
  }
  if (weights.element == Element::kE4m3 && weights.block_rows > 1) return "quark-fp8-block";
  if (weights.element != Element::kInteger || weights.scale != ScaleType::kFloat) return "";
  if (weights.bits == 8) return weights.group_size == 0 ? "quark-int8" : "";
  if (weights.group_size == 0 || weights.block_rows != 1) return "";
  const std::string order =
      config["export"]["pack_method"].text_or(config["pack_method"].text_or("reorder"));
  if (order == "order") return "quark-int4-ordered";
  return order == "reorder" ? "quark-int4" : "";
}

}  // namespace

std::optional<Scheme> quark_scheme(const JsonView& config, const JsonView& layer) {
  if (config["export"]["weight_format"].text_or("real_quantized") != "real_quantized")
    return std::nullopt;
  Quantization weights = quantization_of(layer["weight"], true);
  // The type of a block's scale is that of its tensor.
  if (weights.block_rows > 1) weights.scale = ScaleType::kFloat;
  const std::string layout = layout_of(weights, config);
  if (layout.empty()) return std::nullopt;
  return Scheme{layout, weights, false, activations_of(layer)};
}

}  // namespace qc
