// AMD Quark: one scheme for the model, and others by glob and by class.

#include "references/formats/methods/selection.hpp"

namespace qc {
namespace {

std::vector<JsonView> layers_in(const JsonView& config) {
  const auto layers = with_members(config["layer_quant_config"], {config["global_quant_config"]});
  return with_members(config["layer_type_quant_config"], layers);
}

std::vector<JsonView> as_list(const JsonView& value) {
  return value.is_list() ? value.items() : std::vector{value};
}

void require_known(const JsonView& config) {
  constexpr std::string_view kTensor =
      "dtype qscheme ch_axis group_size block_size symmetric round_method scale_type scale_format "
      "scale_calculation_mode mx_element_dtype zero_point_type is_scale_quant observer_cls "
      "enable_buffer_reuse max_input_numel";
  require_keys(config, {kKeysOfAnyMethod,
                        "global_quant_config layer_quant_config layer_type_quant_config export "
                        "algo_config quant_mode pack_method softmax_quant_spec "
                        "kv_cache_quant_config kv_cache_post_rope"});
  require_keys(config["export"],
               {"weight_format pack_method weight_merge_groups kv_cache_group min_kv_scale"});
  // These leave nothing to do at run time, as a rotation may.
  for (const JsonView& step : as_list(config["algo_config"]))
    require_one_of(step["name"], "awq|gptq|gptaq|qronos|smooth|smoothquant|autosmoothquant");
  for (const JsonView& layer : layers_in(config)) {
    // Quark states a quantized key-value cache as the outputs of these two modules.
    const bool cache = layer.key().ends_with("k_proj") || layer.key().ends_with("v_proj");
    require_keys(layer, {"weight input_tensors target_device", cache ? "output_tensors" : ""});
    if (!layer.is_object()) continue;
    for (const JsonView& stage : as_list(layer["weight"]))
      require_keys(stage, {kTensor, "is_dynamic=false"});
    for (const JsonView& stage : as_list(layer["input_tensors"]))
      require_keys(stage, {kTensor, "is_dynamic"});
  }
}

void read_selection(const JsonView& config, ModuleSelection& selection) {
  selection.reach = Reach::kEveryLinear;
  selection.quantizes_head = true;
  selection.reader = "Quark";
  if (const JsonView cache = config["kv_cache_quant_config"]; cache.is_object() && cache.size() > 0)
    selection.cache_key = "kv_cache_quant_config";
  selection.read_exclusions({"exclude"}, [&](const JsonView& item) {
    if (item.text().starts_with(kRegexMark) || !has_wildcard(item.text()))
      return selection.match_name_or_regex(item);
    selection.entries.back().read_as = Entry::ReadAs::kGlob;
    selection.match(Syntax::kGlob, item.text(), item);
  });
  const JsonView global = config["global_quant_config"];
  if (!global.present()) global.reject("is missing");
  selection.default_rule = selection.add_rule(global, "global_quant_config");

  std::string key = "layer_quant_config";
  for (const auto& [glob, layer] : within_limit(config[key]).members_as_written()) {
    selection.add_entry(
        {key, glob, selection.add_rule(layer, glob), std::ssize(selection.entries)});
    selection.match(Syntax::kGlob, glob, layer);
  }
  key = "layer_type_quant_config";
  for (const auto& [type, layer] : within_limit(config[key]).members()) {
    selection.add_entry({key, type, selection.add_rule(layer, type), Entry::kClass});
    selection.match_class(type, layer);
  }
}

}  // namespace

constexpr Method kQuarkMethod{
    .id = "quark",
    .implied_by = [](const JsonView& config) { return config["global_quant_config"].present(); },
    .require_known = require_known,
    .scheme_entries = layers_in,
    .weights_key = "weight",
    .select = read_selection,
    .entry_for_all = marked_regex_for_all,
};

}  // namespace qc
