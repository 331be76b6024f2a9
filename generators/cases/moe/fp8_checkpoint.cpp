// Turns a checkpoint with quantized weights into one that asks for quantized activations too.

#include "generators/files/checkpoint_writer.hpp"
#include "generators/cases/moe/fp8_case.hpp"
#include "generators/layouts/encoder.hpp"
#include "generators/cases/moe/checkpoint.hpp"

namespace qc {
namespace {

JsonValue for_compressed_tensors(JsonValue config, const QuantizedMoeCase& moe_case) {
  const Scheme& scheme = moe_case.layer.scheme;
  JsonValue inputs = JsonValue::object({{"num_bits", 8},
                                        {"type", "float"},
                                        {"symmetric", true},
                                        {"strategy", scheme.block_rows == 0 ? "tensor" : "token"},
                                        {"dynamic", !moe_case.static_scales}});
  if (scheme.group_size != 0) inputs.set("strategy", "group").set("group_size", scheme.group_size);
  const JsonValue group = config.at("config_groups").at("group_0").set("input_activations", inputs);
  config.set("config_groups", JsonValue::object({{"group_0", group}}));
  return config.set("format", "float-quantized");
}

JsonValue for_quark(JsonValue config, const QuantizedMoeCase& moe_case) {
  JsonValue layer = config.at("global_quant_config");
  JsonValue inputs = layer.at("weight").set("is_dynamic", !moe_case.static_scales);
  // The channels of a [batch, token, hidden] input are its tokens.
  if (scale_unit_of(moe_case.layer.scheme) == ScaleUnit::kChannel) inputs.set("ch_axis", 1);
  return config.set("global_quant_config", layer.set("input_tensors", inputs));
}

JsonValue with_quantized_activations(JsonValue config, const QuantizedMoeCase& moe_case) {
  const std::string& method = encoder_of(moe_case.layer.scheme.layout).quant_method;
  if (method == "compressed-tensors") return for_compressed_tensors(config, moe_case);
  if (method == "quark") return for_quark(config, moe_case);
  return moe_case.static_scales ? config.set("activation_scheme", "static") : config;
}

/// Every expert has the same, since engines differ in how they merge scales that are not.
void add_input_scales(const StaticScales& scales, TensorMap& tensors) {
  TensorMap added;
  for (const auto& [name, weight_scale] : tensors) {
    if (!name.ends_with(".weight_scale")) continue;
    const std::string module = name.substr(0, name.rfind('.'));
    const double scale = module.ends_with("down_proj") ? scales.activated : scales.hidden_states;
    added[module + ".input_scale"] =
        Tensor::generate(weight_scale.dtype(), weight_scale.shape(), [&](Index) { return scale; });
  }
  tensors.merge(added);
}

}  // namespace

void write_quantized_moe_checkpoint(const std::filesystem::path& directory,
                                    const QuantizedMoeCase& moe_case,
                                    const QuantizedMoeData& data) {
  auto [config, tensors] = moe_checkpoint(moe_case.layer, data.experts);
  if (data.static_scales) add_input_scales(*data.static_scales, tensors);
  config.set("quantization_config",
             with_quantized_activations(config.at("quantization_config"), moe_case));
  write_checkpoint(directory, config, tensors);
}

}  // namespace qc
