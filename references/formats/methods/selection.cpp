#include "references/formats/methods/selection.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include <fmt/core.h>

#include "references/formats/layouts/decoder.hpp"

namespace qc {

ModuleSelection::ModuleSelection(const ModelConfig& model, std::function<void(std::string)> note)
    : config(model.quantization()), text_config(model.text()), not_checked(std::move(note)) {
  if (!config.present()) {
    why_unselected = "there is no quantization config";
  } else if (const Method* known = find_method(config)) {
    method = *known;
    method.select(config, *this);
  } else {
    understood = false;
    const std::string named = quant_method_of(config);
    not_checked(fmt::format("{}, so the audit cannot tell which modules it quantizes, or how.",
                            named.empty()
                                ? "The quantization config names no quant_method"
                                : "The quant_method " + compact(named) + " is not known"));
  }
}

Decision ModuleSelection::decide(const std::vector<std::string>& spellings,
                                 std::string_view class_name, bool is_head, bool of_experts) {
  std::vector<Index> matched;
  if (!class_name.empty()) matched = classes_.matches(class_name);
  for (const std::string& spelling : spellings)
    std::ranges::copy(names_.matches(spelling), std::back_inserter(matched));
  std::ranges::sort(matched);

  bool meets_condition = !has_conditions_ || is_head;
  Index best = std::numeric_limits<Index>::max();
  for (const Index number : matched) {
    Entry& entry = entries[number];
    ++entry.uses;
    meets_condition = meets_condition || entry.is_condition;
    if (!entry.is_condition) best = std::min(best, entry.rank);
  }

  Decision decision;
  const auto add = [&](const Rule* rule) {
    if (rule != nullptr && rule->quantizes() && std::ranges::count(decision.rules, rule) == 0)
      decision.rules.push_back(rule);
  };
  for (const Index number : matched) {
    const Entry& entry = entries[number];
    if (entry.rank != best || entry.is_condition) continue;
    if (entry.rule == nullptr) return {&entry};
    add(entry.rule);
  }
  const bool has_default = class_name == "Linear" || (follows_tensors && !class_name.empty());
  if (best == std::numeric_limits<Index>::max() && has_default)
    add(of_experts && experts_rule != nullptr ? experts_rule : default_rule);
  return meets_condition && !(is_head && spares_head) ? decision : Decision();
}

const Rule* ModuleSelection::add_rule(const JsonView& source, const std::string& name) {
  return add_scheme(scheme_of(config, source), source, name);
}

const Rule* ModuleSelection::add_rule(const Method& other, const JsonView& source,
                                      const std::string& name) {
  const Json named{{"quant_method", other.id}};
  return add_scheme(scheme_of(JsonView::parse(compact(named), source.file()), source), source,
                    name);
}

const Rule* ModuleSelection::add_rule(Outline outline) {
  const auto same = std::ranges::find(rules, outline, &Rule::outline);
  if (same != rules.end()) return &*same;
  if (std::ssize(rules) == limits::kSchemes)
    config.reject(fmt::format("is past the limit of {} different schemes", limits::kSchemes));
  return &rules.emplace_back(Rule{.outline = std::move(outline)});
}

const Rule* ModuleSelection::add_scheme(std::optional<Scheme> scheme, const JsonView& source,
                                        const std::string& name) {
  // Per-module tables repeat a few schemes thousands of times.
  const auto same = std::ranges::find_if(
      rules, [&](const Rule& rule) { return !rule.outline && rule.scheme == scheme; });
  if (same != rules.end()) return &*same;
  if (std::ssize(rules) == limits::kSchemes)
    source.reject(fmt::format("is past the limit of {} different schemes", limits::kSchemes));
  if (!scheme) {
    not_checked(
        fmt::format("The {} format{} is not known, so the types, shapes and group alignment of "
                    "modules in it, or in any other unknown format, are not checked.",
                    method.id, name.empty() ? "" : " of " + compact(name)));
  }
  return &rules.emplace_back(Rule{std::move(scheme)});
}

void ModuleSelection::add_entry(Entry entry) {
  if (std::ssize(entries) == limits::kPatterns)
    config.reject(fmt::format("has entries past the limit of {}", limits::kPatterns));
  has_conditions_ = has_conditions_ || entry.is_condition;
  entries.push_back(std::move(entry));
}

void ModuleSelection::match(Syntax syntax, std::string_view text, const JsonView& source) {
  names_.add(syntax, text, source, std::ssize(entries) - 1);
}

void ModuleSelection::match_class(std::string_view name, const JsonView& source) {
  classes_.add(Syntax::kExact, name, source, std::ssize(entries) - 1);
}

void ModuleSelection::match_name_or_regex(const JsonView& item) {
  const std::string text = item.text();
  if (!text.starts_with(kRegexMark)) return match(Syntax::kExact, text, item);
  match(Syntax::kRegex, text.substr(kRegexMark.size()), item);
}

void ModuleSelection::match_glob_or_segments(const JsonView& item) {
  const std::string text = item.text();
  if (has_wildcard(text)) return match(Syntax::kGlob, text, item);
  const std::string segments = text.substr(text.starts_with('.') ? 1 : 0);
  match(Syntax::kSegments, segments.substr(0, segments.find_last_not_of('.') + 1), item);
}

void ModuleSelection::read_exclusions(std::initializer_list<std::string_view> keys,
                                      const std::function<void(const JsonView& item)>& read) {
  exclusion_key = *std::ranges::max_element(
      keys, {}, [&](std::string_view key) { return config[key].present(); });
  std::set<std::string> seen;
  for (const std::string_view key : keys) {
    for (const JsonView& item : within_limit(config[key]).items()) {
      if (!seen.insert(item.text()).second) continue;
      add_entry({std::string(key), item.text(), nullptr, Entry::kExclusion});
      read(item);
    }
  }
}

JsonView within_limit(JsonView list) {
  if (list.size() <= limits::kPatterns) return list;
  list.reject(fmt::format("has {} entries, past the limit of {}", list.size(), limits::kPatterns));
}

bool has_wildcard(std::string_view text) {
  return text.find_first_of("*?[") != std::string_view::npos;
}

std::string regex_of_name(std::string_view name) {
  std::string regex;
  for (const char letter : name) {
    if (std::string_view(R"(\.^$|()[]{}+?)").find(letter) != std::string_view::npos) regex += '\\';
    regex += letter == '*' ? R"(\d+)" : std::string(1, letter);
  }
  return regex;
}

std::optional<std::string> marked_regex_for_all(const std::string& name) {
  // An engine renames the prefix of a name, but cannot do that inside an expression.
  const std::size_t layers = name.find(".layers.");
  if (layers == std::string::npos) return std::nullopt;
  return "re:.*" + regex_of_name(name.substr(layers)) + "$";
}

}  // namespace qc
