#include "generators/cases/quantize/quantizer_case.hpp"

#include "references/quant/activation_formats.hpp"
#include "references/quant/weight_formats.hpp"

namespace qc {

bool has_byte_scales(const Quantization& format) {
  return format.scale != ScaleType::kFloat && format.group_size <= kMxFp4.group_size;
}

bool form_suits(ScaleForm form, const Quantization& format) {
  if (form == ScaleForm::kRowMajor) return true;
  if (!has_byte_scales(format)) return form == ScaleForm::kColumnMajor && format.group_size > 0;
  return form == ScaleForm::kSwizzled ||
         (form == ScaleForm::kShuffled && format.scale == ScaleType::kE8m0);
}

void QuantizerCase::fields(Fields& fields) {
  fields.choice("operation", operation, kQuantizerNames);
  fields.text("format", format);
  fields.size("m", m);
  fields.size("n", n);
  fields.dtype("dtype", dtype);
  fields.choice("data", data, kQuantizerDataNames);
  if (fields.optional("packing", packing == Packing::kNone))
    fields.choice("packing", packing, kPackingNames);
  if (fields.optional("scale_form", scale_form == ScaleForm::kRowMajor))
    fields.choice("scale_form", scale_form, kScaleFormNames);
  if (fields.optional("residual", !residual)) fields.flag("residual", residual);
  fields.integer("seed", seed);
}

QuantizerCase QuantizerCase::from(const Params& params) {
  auto c = Fields::read<QuantizerCase>(params);
  const Quantization format = c.quantization();
  const bool packs = format.bits < 8 && c.n * format.bits % 8 == 0;
  if (!form_suits(c.scale_form, format) || (c.packing != Packing::kNone && !packs) ||
      (c.residual && c.operation != QuantizerKind::kRmsNorm) ||
      (has_byte_scales(format) && c.n % format.group_size != 0)) {
    throw InputError("no such case can exist: " + to_string(params));
  }
  return c;
}

ActivationQuantization QuantizerCase::quantization() const {
  if (weights()) return {find_by_id(weight_formats(), format, "format of weights").quantization};
  if (const auto activations = activations_named(format)) return *activations;
  throw unknown_name(format, formats_of(operation), "format of a quantizer");
}

std::vector<std::string> formats_of(QuantizerKind operation) {
  if (operation == QuantizerKind::kWeights) return ids_of(weight_formats());
  std::vector<std::string> names = ids_of(activation_formats());
  std::erase(names, kFloatActivations);
  return names;
}

}  // namespace qc
