// AutoRound: one scheme for the listed blocks, and others by name or pattern in `extra_config`.

#include "references/base/text.hpp"
#include "references/formats/methods/selection.hpp"

namespace qc {
namespace {

constexpr std::string_view kScheme =
    "bits group_size sym data_type act_bits act_group_size act_sym act_data_type act_dynamic";

bool stays_float(const JsonView& config, const JsonView& entry) {
  return entry.or_else(config)["bits"].integer() >= 16;
}

void require_known(const JsonView& config) {
  require_keys(config,
               {kKeysOfAnyMethod, kScheme, kCalibrationKeys,
                "packing_format extra_config backend=auto static_kv_dtype "
                "static_kv_granularity static_attention_dtype static_attention_granularity"});
  for (const auto& [name, entry] : config["extra_config"].members())
    require_keys(entry, {kScheme, "scale_dtype"});
}

std::vector<JsonView> entries_in(const JsonView& config) {
  std::vector<JsonView> entries = with_members(config["extra_config"], {config});
  std::erase_if(entries, [&](const JsonView& entry) { return stays_float(config, entry); });
  return entries;
}

/// A module is quantized only if its name starts with one of these.
void read_blocks(const JsonView& config, ModuleSelection& selection) {
  const std::string key = "block_name_to_quantize";
  const JsonView blocks = config[key];
  const auto add = [&](std::string_view prefix) {
    selection.add_entry({.key = key, .text = std::string(prefix), .is_condition = true});
    selection.match(Syntax::kGlob, std::string(prefix) + "*", blocks);
  };
  if (blocks.is_text()) {
    const std::string listed = blocks.text();
    std::ranges::for_each(split(listed, ','), add);
    return;
  }
  for (const JsonView& item : within_limit(blocks).items()) {
    for (const JsonView& block : item.is_list() ? within_limit(item).items() : std::vector{item})
      add(block.text());
  }
}

void read_selection(const JsonView& config, ModuleSelection& selection) {
  const std::string key = "extra_config";
  selection.exclusion_key = key;
  selection.why_unselected = "block_name_to_quantize does not cover it";
  if (!stays_float(config, config)) selection.default_rule = selection.add_rule(config);
  for (const auto& [text, entry] : within_limit(config[key]).members()) {
    const Rule* rule = stays_float(config, entry) ? nullptr : selection.add_rule(entry, text);
    const bool is_pattern = text.find_first_of(R"(*?[(|^$\+{)") != std::string::npos;
    selection.add_entry({key, text, rule, is_pattern ? Entry::kPattern : Entry::kName});
    selection.match(is_pattern ? Syntax::kRegex : Syntax::kSegments,
                    is_pattern ? ".*(?:" + text + ")" : text, entry);
    if (rule != nullptr && text.ends_with("lm_head")) selection.quantizes_head = true;
  }
  selection.spares_head = !selection.quantizes_head;
  read_blocks(config, selection);
}

}  // namespace

constexpr Method kAutoRoundMethod{.id = "auto-round",
                                  .require_known = require_known,
                                  .scheme_entries = entries_in,
                                  .select = read_selection};

}  // namespace qc
