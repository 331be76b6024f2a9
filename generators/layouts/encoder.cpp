#include "generators/layouts/encoder.hpp"

#include <algorithm>
#include <numeric>

#include "references/base/lookup.hpp"
#include "references/quant/quantizer.hpp"

namespace qc {
namespace {

/// Integers that fill the significand of a 16-bit type. Times a power of two, each is exact.
CodeBook significands(const Scheme& /*scheme*/, DType dtype) {
  const int largest =
      (2 << std::min(minifloat_of(dtype).mantissa_bits, kFloat16.mantissa_bits)) - 1;
  CodeBook book{std::vector<float>(2 * largest + 1)};
  std::iota(book.levels.begin(), book.levels.end(), static_cast<float>(-largest));
  return book;
}

/// Weights that a quantized model leaves in its float type.
Encoder float_encoder() {
  return {
      .id = std::string(kFloatLayout),
      .summary = "not quantized: named in the `ignore` list of a compressed-tensors model",
      .quant_method = "compressed-tensors",
      .schemes = {Scheme{}},
      .code_book = significands,
      .storable_scale = [](double scale,
                           DType) { return scale == 0 ? 0 : power_of_two(exponent_of(scale)); },
      .encode =
          [](const QuantizedMatrix& matrix, DType dtype) {
            return TensorMap{{"weight", Tensor::from_grid(dtype, matrix.dequantize())}};
          },
      .config =
          [](const Scheme&, const std::vector<std::string>& float_modules) {
            const Encoder& rest_of_model = encoders().front();
            return rest_of_model.config(rest_of_model.schemes.front(), float_modules);
          },
      .expert_storage = ExpertStorage::kEither,
  };
}

}  // namespace

std::span<const Encoder> encoders() {
  static const std::vector<Encoder> all{
      pack_quantized_encoder(4),
      pack_quantized_encoder(8),
      compressed_tensors_fp8_encoder(),
      gptq_encoder(1),
      gptq_encoder(2),
      awq_encoder(),
      quark_mxfp4_encoder(),
      quark_fp8_encoder(),
      fp8_encoder("tensor", kFp8ByTensor),
      fp8_encoder("channel", kFp8ByRow),
      fp8_encoder("block", fp8_blocks(128, 128)),
      modelopt_nvfp4_encoder(),
      gpt_oss_mxfp4_encoder(),
      compressed_tensors_w8a8_encoder(),
      float_encoder(),
  };
  return all;
}

const Encoder& encoder_of(std::string_view layout) {
  return find_by_id(encoders(), layout, "layout");
}

void scheme_fields(Fields& fields, Scheme& scheme) {
  Quantization& weights = scheme.weights;
  fields.text("layout", scheme.layout);
  if (fields.reading()) weights = encoder_of(scheme.layout).schemes.front().weights;
  fields.size("bits", weights.bits);
  fields.integer("group_size", weights.group_size);
  fields.integer("block_rows", weights.block_rows);
  fields.flag("symmetric", weights.symmetric);
  fields.flag("act_order", scheme.act_order);
  if (!fields.optional("activations", !scheme.activations)) return;

  ActivationQuantization activations = scheme.activations.value_or(ActivationQuantization());
  fields.choice("activations", activations.element, kElementNames);
  if (fields.optional("static_scales", !activations.is_static))
    fields.flag("static_scales", activations.is_static);
  if (!fields.reading() || activations.element == Element::kFloat) return;
  scheme.activations =
      activations.is_static ? static_activations(weights) : usual_activations(weights);
  scheme.activations->element = activations.element;
}

bool can_be_generated(const Scheme& scheme) {
  const Encoder& encoder = encoder_of(scheme.layout);
  if (std::ranges::count(encoder.schemes, scheme.weight_only()) == 0) return false;
  if (!scheme.activations) return true;
  // A checkpoint of e4m3fn may run as e4m3fnuz.
  Scheme stored = scheme;
  if (stored.activations->element == Element::kE4m3Fnuz)
    stored.activations->element = Element::kE4m3;
  const bool takes_static = scheme.weights.by_tensor() && scheme.weights.element == Element::kE4m3;
  return encoder.activations != AsksForActivations::kNever && has_known_activations(stored) &&
         (takes_static || !scheme.has_static_activations());
}

Index natural_size_unit(const Scheme& scheme) {
  return std::lcm(encoder_of(scheme.layout).size_multiple,
                  std::lcm(std::max<Index>(scheme.weights.group_size, 1),
                           std::max<Index>(scheme.weights.block_rows, 1)));
}

}  // namespace qc
