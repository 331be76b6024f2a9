// compressed-tensors: groups of settings, each with its targets, and a list to ignore.

#include <cctype>
#include <map>

#include <fmt/core.h>

#include "references/formats/methods/selection.hpp"

namespace qc {
namespace {

void require_known(const JsonView& config) {
  constexpr std::string_view kArguments =
      "num_bits type symmetric strategy group_size block_structure actorder scale_dtype zp_dtype "
      "observer observer_kwargs";
  require_keys(config, {kKeysOfAnyMethod,
                        "config_groups format quantization_status global_compression_ratio "
                        "sparsity_config transform_config"});
  require_one_of(config["sparsity_config"]["format"], "dense");
  for (const auto& [name, group] : config["config_groups"].members()) {
    require_keys(group, {"targets format weights input_activations"});
    require_keys(group["weights"], {kArguments, "dynamic=false"});
    require_keys(group["input_activations"], {kArguments, "dynamic"});
  }
  // A transform of weights is already in the stored ones. The other two are attention's.
  for (const auto& [name, transform] : config["transform_config"]["config_groups"].members()) {
    for (const JsonView& place : transform["apply"].items())
      require_one_of(place["location"], "weight_input|weight_output|q_attn|k_cache");
  }
}

/// The library refuses these, while engines pick one of the two.
void reject_contradictions(const JsonView& weights) {
  const JsonView size = weights["group_size"];
  const std::string strategy = weights["strategy"].text_or("group");
  if (size.integer_or(-1) > 0 && (strategy == "channel" || strategy == "tensor")) {
    size.reject(fmt::format("is {}, but the strategy is {}, which has no groups", size.integer(),
                            strategy));
  }
}

/// The only two classes that a module's name and shape reveal.
bool is_evident_class(const std::string& text) {
  return text == "Linear" || text == "Embedding";
}

void match(const JsonView& item, ModuleSelection& selection) {
  selection.match_name_or_regex(item);
  if (is_evident_class(item.text())) selection.match_class(item.text(), item);
}

void add_target(const JsonView& item, const Rule* rule, ModuleSelection& selection) {
  const std::string text = item.text();
  if (!is_evident_class(text) && std::isupper(static_cast<unsigned char>(text[0])) != 0 &&
      text.find('.') == std::string::npos) {
    selection.understood = false;
    return selection.not_checked("Headers do not say which modules are of the targeted class " +
                                 compact(text) + ".");
  }
  const Index by_name = text.starts_with(kRegexMark) ? Entry::kPattern : Entry::kName;
  selection.add_entry({"targets", text, rule, is_evident_class(text) ? Entry::kClass : by_name});
  match(item, selection);
}

void read_selection(const JsonView& config, ModuleSelection& selection) {
  if (config["transform_config"].size() > 0)
    selection.not_checked("The rotations of transform_config, and their tensors, are not checked.");
  if (config["sparsity_config"]["format"].text_or("dense") != "dense") {
    selection.understood = false;
    selection.not_checked("The format of sparsity_config is not known, nor are its tensors.");
  }
  if (const JsonView cache = config["kv_cache_scheme"];
      cache.is_object() && !(cache["dynamic"].is_boolean() && cache["dynamic"].boolean())) {
    selection.cache_key = "kv_cache_scheme";
    selection.stores_cache_scales = true;
  }
  selection.reach = Reach::kEveryLinear;
  selection.quantizes_head = true;
  selection.skips_stacked_experts = true;
  selection.read_exclusions({"ignore"}, [&](const JsonView& item) { match(item, selection); });
  std::map<std::string, std::pair<const Rule*, std::string>> claimed;
  for (const auto& [name, group] : within_limit(config["config_groups"]).members()) {
    // A preset, such as "W4A16", is followed by its targets and nothing else.
    if (group.is_list()) {
      selection.understood = false;
      selection.not_checked("The preset " + compact(name) + " is not known.");
      continue;
    }
    const JsonView targets = group["targets"];
    reject_contradictions(group["weights"]);
    if (group["output_activations"].present()) {
      selection.not_checked("The output_activations of " + compact(name) +
                            ", and any scales for them, are not checked.");
    }
    const Rule* rule = selection.add_rule(group, name);
    if (!rule->quantizes()) continue;
    if (!targets.present()) targets.reject("is missing");
    for (const JsonView& item : within_limit(targets).items()) {
      const auto [claim, is_new] = claimed.try_emplace(item.text(), rule, name);
      const auto& [first_rule, first_name] = claim->second;
      if (first_rule != rule)
        item.reject(
            fmt::format("is {}, to which {} gives another scheme", item.text(), first_name));
      if (is_new) add_target(item, rule, selection);
    }
  }
}

}  // namespace

constexpr Method kCompressedTensorsMethod{
    .id = "compressed-tensors",
    .implied_by = [](const JsonView& settings) { return settings["config_groups"].present(); },
    .require_known = require_known,
    .scheme_entries = [](const JsonView& config) { return with_members(config["config_groups"]); },
    .weights_key = "weights",
    .select = read_selection,
    .entry_for_all = marked_regex_for_all,
};

}  // namespace qc
