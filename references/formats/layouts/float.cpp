// Weights that stay in the model's float type, under any method.

#include "references/formats/layouts/parts.hpp"

namespace qc {
namespace {

/// An entry may quantize only activations, or the key-value cache.
std::optional<Scheme> scheme_in(const JsonView& config, const JsonView& entry) {
  const std::string method = quant_method_of(config);
  const bool leaves_weights = (method == "compressed-tensors" && !entry["weights"].present()) ||
                              (method == "quark" && !entry["weight"].present());
  return leaves_weights ? std::optional(Scheme{}) : std::nullopt;
}

}  // namespace

Decoder float_decoder() {
  return {
      .id = std::string(kFloatLayout),
      .scheme_in = scheme_in,
      .tensors =
          [](const Scheme&, MatrixSize size) {
            return std::vector<TensorSpec>{
                {"weight", {DType::kBF16, DType::kF16, DType::kF32}, {{size.rows, size.cols}}}};
          },
      .size = [](const Scheme&,
                 const ShapeOf& shape_of) { return size_by_rows(shape_of("weight"), 1); },
      .alignment = [](const Scheme&) { return MatrixSize{1, 1}; },
      .decode = [](const StoredModule& module, const Scheme&,
                   MatrixSize) { return float_weights(module.tensor("weight")); },
  };
}

}  // namespace qc
