#include "generators/layouts/encoder.hpp"

#include <algorithm>
#include <numeric>

#include "references/base/lookup.hpp"
#include "references/quant/quantizer.hpp"

namespace qc {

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
      fp8_tensor_encoder(),
      fp8_channel_encoder(),
      fp8_block_encoder(),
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
