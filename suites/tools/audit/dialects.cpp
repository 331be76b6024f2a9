// How each method's config names modules.

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include <fmt/core.h>

#include "references/base/limits.hpp"
#include "references/formats/layouts/decoder.hpp"
#include "suites/tools/audit/selection.hpp"

namespace qc::audit {
namespace {

constexpr std::string_view kRegexMark = "re:";

// An exclusion beats a name, which beats a pattern, which beats a class. An exclusion that some
// readers cannot use is cited only where no other applies.
constexpr Index kExclusionRank = -2;
constexpr Index kUnportableExclusionRank = -1;
constexpr Index kNameRank = 0;
constexpr Index kPatternRank = 1;
constexpr Index kClassRank = limits::kPatterns + 1;

bool looks_like_a_class(const std::string& text) {
  return !text.empty() && std::isupper(static_cast<unsigned char>(text.front())) != 0 &&
         text.find('.') == std::string::npos;
}

/// The only two classes that a module's name and shape reveal.
bool is_evident_class(const std::string& text) {
  return text == "Linear" || text == "Embedding";
}

JsonView within_limit(JsonView list) {
  if (list.size() > limits::kPatterns) {
    list.reject(
        fmt::format("has {} entries, past the limit of {}", list.size(), limits::kPatterns));
  }
  return list;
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

}  // namespace

const Rule* Selection::add_rule(const JsonView& source, const std::string& name,
                                Findings& findings) {
  std::optional<Scheme> scheme = scheme_of(config_, source);
  // Per-module tables repeat a few schemes thousands of times.
  const auto same = std::ranges::find(rules_, scheme, &Rule::scheme);
  if (same != rules_.end()) return &*same;
  if (std::ssize(rules_) == limits::kSchemes) {
    source.reject(fmt::format("is past the limit of {} different schemes", limits::kSchemes));
  }
  if (!scheme) {
    findings.not_checked(
        fmt::format("The {} format{} is not known, so the types, shapes and group alignment of "
                    "modules in it, or in any other unknown format, are not checked.",
                    method_, name.empty() ? "" : " of " + compact(name)));
  }
  return &rules_.emplace_back(Rule{std::move(scheme)});
}

Index Selection::add_entry(std::string key, std::string text, const Rule* rule, Index rank) {
  if (std::ssize(entries_) == limits::kPatterns) {
    config_.reject(fmt::format("has entries past the limit of {}", limits::kPatterns));
  }
  entries_.push_back({std::move(key), std::move(text), rule, rank});
  return std::ssize(entries_) - 1;
}

void Selection::add_name_or_regex(const JsonView& item, Index entry) {
  const std::string& text = entries_[entry].text;
  if (text.starts_with(kRegexMark)) {
    names_.add(Syntax::kRegex, text.substr(kRegexMark.size()), item, entry);
    return;
  }
  names_.add(Syntax::kExact, text, item, entry);
  if (method_ == "compressed-tensors" && is_evident_class(text)) {
    classes_.add(Syntax::kExact, text, item, entry);
  }
}

void Selection::add_exclusion(const JsonView& item, Index entry) {
  const std::string& text = entries_[entry].text;
  const bool has_wildcard = text.find_first_of("*?[") != std::string::npos;
  if (method_ == "awq") {
    names_.add(Syntax::kSubstring, text, item, entry);
  } else if (method_ == "compressed-tensors" ||
             (method_ == "quark" && (text.starts_with(kRegexMark) || !has_wildcard))) {
    add_name_or_regex(item, entry);
  } else if (is_fp8() && text.find_first_of(R"(*?[(|^$\+{)") != std::string::npos &&
             is_regex(text)) {
    entries_[entry].is_regex = true;
    entries_[entry].rank = kUnportableExclusionRank;
    // transformers matches from the start of a name to the end of any of its segments.
    const std::string whole = text.find('|') == std::string::npos ? text : "(?:" + text + ")";
    names_.add(Syntax::kRegex, whole + R"((?:(?<=\.)|(?=\.|$)))", item, entry);
  } else if (has_wildcard) {
    entries_[entry].is_glob = true;
    if (is_fp8()) entries_[entry].rank = kUnportableExclusionRank;
    names_.add(Syntax::kGlob, text, item, entry);
    // transformers leaves out everything below a module that it leaves out.
    if (method_ != "quark" && method_ != "modelopt") {
      names_.add(Syntax::kGlob, text + ".*", item, entry);
    }
  } else {
    const std::size_t first = text.starts_with('.') ? 1 : 0;
    const std::string_view segments = std::string_view(text).substr(first);
    names_.add(Syntax::kSegments, segments.substr(0, segments.find_last_not_of('.') + 1), item,
               entry);
  }
}

void Selection::read_exclusions(std::initializer_list<std::string_view> keys) {
  exclusion_key_ = *std::ranges::max_element(
      keys, {}, [&](std::string_view key) { return config_[key].present(); });
  std::set<std::string> seen;
  for (const std::string_view key : keys) {
    const JsonView list = config_[key];
    for (const JsonView& item : within_limit(list).items()) {
      if (!seen.insert(item.text()).second) continue;
      add_exclusion(item, add_entry(std::string(key), item.text(), nullptr, kExclusionRank));
    }
  }
}

void Selection::read_fp8(const JsonView& expert_dtype, Findings& findings) {
  if (config_["weight_scale_semantics"].present()) {
    findings.not_checked(
        "GPTQModel's weight_scale_semantics says whether scales multiply or divide. Whether an "
        "engine reads it is not checked.");
  }
  const std::string type = expert_dtype.text_or("fp8");
  if (type == "fp8") return;
  experts_rule_ = &rules_.emplace_back(Rule{.fp4_experts = type == "fp4"});
  if (experts_rule_->fp4_experts) return;
  findings.not_checked("The expert_dtype " + compact(type) +
                       " is not known, so the experts' types and shapes are not checked.");
}

void Selection::read_compressed_tensors(Findings& findings) {
  if (config_["transform_config"].size() > 0) {
    findings.not_checked("The rotations of transform_config, and their tensors, are not checked.");
  }
  if (config_["sparsity_config"]["format"].text_or("dense") != "dense") {
    understood_ = false;
    findings.not_checked("The format of sparsity_config is not known, nor are its tensors.");
  }
  reach_ = Reach::kEveryLinear;
  quantizes_head_ = true;
  read_exclusions({"ignore"});
  std::map<std::string, std::pair<const Rule*, std::string>> claimed;
  for (const auto& [name, group] : within_limit(config_["config_groups"]).members()) {
    // A preset, such as "W4A16", is followed by its targets and nothing else.
    const JsonView targets = group.is_list() ? group : group["targets"];
    if (group.is_list()) {
      understood_ = false;
      findings.not_checked("The preset " + compact(name) + " is not known.");
      continue;
    }
    reject_contradictions(group["weights"]);
    if (group["output_activations"].present()) {
      findings.not_checked("The output_activations of " + compact(name) +
                           ", and any scales for them, are not checked.");
    }
    const Rule* rule = add_rule(group, name, findings);
    if (!rule->quantizes()) continue;
    if (!targets.present()) targets.reject("is missing");
    for (const JsonView& item : within_limit(targets).items()) {
      const std::string text = item.text();
      const auto [claim, is_new] = claimed.try_emplace(text, rule, name);
      if (claim->second.first != rule) {
        item.reject(
            fmt::format("is {}, to which {} gives another scheme", text, claim->second.second));
      }
      if (!is_new) continue;
      if (looks_like_a_class(text) && !is_evident_class(text)) {
        understood_ = false;
        findings.not_checked("Headers do not say which modules are of the targeted class " +
                             compact(text) + ".");
        continue;
      }
      const Index by_name = text.starts_with(kRegexMark) ? kPatternRank : kNameRank;
      add_name_or_regex(
          item, add_entry("targets", text, rule, is_evident_class(text) ? kClassRank : by_name));
    }
  }
}

void Selection::read_gptq(Findings& findings) {
  reach_ = Reach::kLayersOnly;
  quantizes_head_ = config_["lm_head"].boolean_or(false);
  exclusion_key_ = "dynamic";
  default_rule_ = add_rule(config_, "", findings);
  for (const auto& [text, overrides] : within_limit(config_["dynamic"]).members_as_written()) {
    const bool excludes = text.starts_with("-:");
    const Rule* rule = excludes ? nullptr : add_rule(overrides, text, findings);
    const Index entry = add_entry("dynamic", text, rule, std::ssize(entries_));
    names_.add(Syntax::kRegex, excludes || text.starts_with("+:") ? text.substr(2) : text,
               overrides, entry);
  }

  const std::string key = "modules_in_block_to_quantize";
  required_entries_.first = std::ssize(entries_);
  for (const JsonView& step : within_limit(config_[key]).items()) {
    for (const JsonView& item : step.is_list() ? within_limit(step).items() : std::vector{step}) {
      names_.add(Syntax::kSubstring, item.text(), item,
                 add_entry(key, item.text(), default_rule_, 0));
      ++required_entries_.count;
    }
  }
}

void Selection::read_quark(Findings& findings) {
  reach_ = Reach::kEveryLinear;
  quantizes_head_ = true;
  read_exclusions({"exclude"});
  const JsonView global = config_["global_quant_config"];
  if (!global.present()) global.reject("is missing");
  default_rule_ = add_rule(global, "global_quant_config", findings);

  std::string key = "layer_quant_config";
  for (const auto& [glob, layer] : within_limit(config_[key]).members_as_written()) {
    const Index entry = add_entry(key, glob, add_rule(layer, glob, findings), std::ssize(entries_));
    names_.add(Syntax::kGlob, glob, layer, entry);
  }
  key = "layer_type_quant_config";
  for (const auto& [type, layer] : within_limit(config_[key]).members()) {
    const Index entry = add_entry(key, type, add_rule(layer, type, findings), kClassRank);
    classes_.add(Syntax::kExact, type, layer, entry);
  }
}

void Selection::read_modelopt(Findings& findings) {
  // Releases that write no config_groups also leave routers, towers and the head out of the list.
  if (config_["config_groups"].present()) {
    reach_ = Reach::kEveryLinear;
    quantizes_head_ = true;
  }
  read_exclusions({"exclude_modules", "ignore"});
  const JsonView listed = config_["quantized_layers"];
  if (listed.size() == 0) default_rule_ = add_rule(config_, "", findings);
  for (const auto& [name, layer] : within_limit(listed).members()) {
    const Rule* rule = add_rule(layer, name, findings);
    names_.add(Syntax::kExact, name, layer, add_entry("quantized_layers", name, rule, kNameRank));
  }
}

}  // namespace qc::audit
