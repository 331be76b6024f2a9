// Turns a checkpoint with quantized weights into one that asks for quantized activations too.

#include <map>

#include "generators/checkpoint_writer.hpp"
#include "generators/fp8/moe_case.hpp"
#include "generators/moe/checkpoint.hpp"
#include "references/formats/json.hpp"

namespace qc {
namespace {

/// New values, by the path of their key.
using Changes = std::map<std::string, JsonValue>;

JsonValue copy_of(const JsonView& value, const Changes& changes = {}) {
  if (const auto found = changes.find(value.key()); found != changes.end()) return found->second;
  if (value.is_text()) return value.text();
  if (value.is_boolean()) return value.boolean();
  if (value.is_integer()) return value.integer();
  if (value.is_number()) return value.real();
  if (value.is_list()) {
    JsonValue list = JsonValue::list();
    for (const JsonView& item : value.items()) list.push(copy_of(item, changes));
    return list;
  }
  JsonValue object = value.is_object() ? JsonValue::object() : JsonValue();
  for (const auto& [key, member] : value.members_as_written())
    object.set(key, copy_of(member, changes));
  return object;
}

Changes compressed_tensors_changes(const JsonView& config, const QuantizedMoeCase& moe_case) {
  const Scheme& scheme = moe_case.layer.scheme;
  JsonValue inputs = JsonValue::object({{"num_bits", 8},
                                        {"type", "float"},
                                        {"symmetric", true},
                                        {"strategy", scheme.block_rows == 0 ? "tensor" : "token"},
                                        {"dynamic", !moe_case.static_scales}});
  if (scheme.group_size != 0) inputs.set("strategy", "group").set("group_size", scheme.group_size);
  const JsonView group = config["config_groups"]["group_0"];
  return {{config["format"].key(), "float-quantized"},
          {group.key(), copy_of(group).set("input_activations", inputs)}};
}

Changes quark_changes(const JsonView& config, const QuantizedMoeCase& moe_case) {
  const JsonView layer = config["global_quant_config"];
  JsonValue inputs = copy_of(layer["weight"]).set("is_dynamic", !moe_case.static_scales);
  // The channels of a [batch, token, hidden] input are its tokens.
  if (scale_unit_of(moe_case.layer.scheme) == ScaleUnit::kChannel) inputs.set("ch_axis", 1);
  return {{layer.key(), copy_of(layer).set("input_tensors", inputs)}};
}

Changes changes_to(const JsonView& config, const QuantizedMoeCase& moe_case) {
  const std::string method = config["quant_method"].text();
  if (method == "compressed-tensors") return compressed_tensors_changes(config, moe_case);
  if (method == "quark") return quark_changes(config, moe_case);
  if (moe_case.static_scales) return {{config["activation_scheme"].key(), "static"}};
  return {};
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
  auto [weight_only, tensors] = moe_checkpoint(moe_case.layer, data.experts);
  if (data.static_scales) add_input_scales(*data.static_scales, tensors);
  const JsonView config = JsonView::parse(weight_only.compact(), directory / "config.json");
  write_checkpoint(directory, copy_of(config, changes_to(config["quantization_config"], moe_case)),
                   tensors);
}

}  // namespace qc
