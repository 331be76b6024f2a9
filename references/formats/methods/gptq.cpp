// GPTQ and AWQ, which the same tools write.

#include <fmt/core.h>

#include "references/formats/methods/selection.hpp"

namespace qc {
namespace {

bool implies_gptq(const JsonView& settings) {
  return settings["bits"].present() &&
         (settings.first_of({"desc_act", "sym", "damp_percent"}).present() ||
          settings.file().filename() == kGptqMethod.sidecar);
}

void require_gptq(const JsonView& config) {
  constexpr std::string_view kScheme = "bits group_size sym desc_act";
  require_keys(config, {kKeysOfAnyMethod, kCalibrationKeys, kScheme,
                        "format checkpoint_format is_marlin_format pack_dtype backend dynamic"});
  for (const auto& [pattern, entry] : config["dynamic"].members())
    require_keys(entry, {kCalibrationKeys, kScheme});
}

std::vector<JsonView> gptq_entries(const JsonView& config) {
  std::vector<JsonView> entries{config};
  for (const auto& [pattern, overrides] : config["dynamic"].members()) {
    if (!pattern.starts_with("-:")) entries.push_back(overrides);
  }
  return entries;
}

void select_gptq(const JsonView& config, ModuleSelection& selection) {
  selection.reach = Reach::kLayersOnly;
  selection.quantizes_head = config["lm_head"].boolean_or(false);
  selection.spares_head = !selection.quantizes_head;
  selection.exclusion_key = "dynamic";
  selection.is_ordered = true;
  selection.why_unselected = "modules_in_block_to_quantize does not list it";
  selection.default_rule = selection.add_rule(config);
  for (const auto& [text, overrides] : within_limit(config["dynamic"]).members_as_written()) {
    const bool excludes = text.starts_with("-:");
    const Rule* rule = excludes ? nullptr : selection.add_rule(overrides, text);
    selection.add_entry({"dynamic", text, rule, std::ssize(selection.entries)});
    selection.match(Syntax::kRegex, text.substr(excludes || text.starts_with("+:") ? 2 : 0),
                    overrides);
  }
  const std::string key = "modules_in_block_to_quantize";
  for (const JsonView& step : within_limit(config[key]).items()) {
    for (const JsonView& item : step.is_list() ? within_limit(step).items() : std::vector{step}) {
      selection.add_entry({.key = key, .text = item.text(), .is_condition = true});
      selection.match(Syntax::kSubstring, item.text(), item);
    }
  }
}

/// Engines try a rule on the fused name alone, and GPTQModel on the stored one.
std::string gptq_entry_for(const std::string& module, const std::string& fused) {
  if (fused.empty()) return "-:" + regex_of_name(module) + "$";
  return fmt::format("-:({}|{})$", regex_of_name(module), regex_of_name(fused));
}

bool implies_awq(const JsonView& settings) {
  return settings["w_bit"].present() ||
         (settings["bits"].present() && settings["zero_point"].present());
}

void require_awq(const JsonView& config) {
  require_keys(config, {kKeysOfAnyMethod, kCalibrationKeys,
                        "bits w_bit group_size q_group_size zero_point sym desc_act=false "
                        "format=gemm checkpoint_format=gemm pack_dtype=int32 dynamic "
                        "backend=auto|autoawq|auto_trainable|gemm|gemm_triton|marlin|torch_awq"});
  for (const auto& [pattern, entry] : config["dynamic"].members())
    require_keys(entry, {kCalibrationKeys});
}

void select_awq(const JsonView& config, ModuleSelection& selection) {
  selection.read_exclusions(
      {"modules_to_not_convert", "ignored_layers"},
      [&](const JsonView& item) { selection.match(Syntax::kSubstring, item.text(), item); });
  selection.default_rule = selection.add_rule(config);
}

}  // namespace

constexpr Method kGptqMethod{
    .id = "gptq",
    .sidecar = "quantize_config.json",
    .implied_by = implies_gptq,
    .require_known = require_gptq,
    .scheme_entries = gptq_entries,
    .select = select_gptq,
    .entry_for = gptq_entry_for,
    .entry_for_all =
        [](const std::string& name) { return std::optional(gptq_entry_for(name, "")); },
};

constexpr Method kAwqMethod{.id = "awq",
                            .sidecar = "quant_config.json",
                            .implied_by = implies_awq,
                            .require_known = require_awq,
                            .select = select_awq};

}  // namespace qc
