#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>

#include "suites/tools/audit/checks.hpp"

namespace qc::audit {
namespace {

using enum Entry::ReadAs;

/// This much can be told of a config alone, whose modules are known only in part.
bool names_a_layer_past_the_last(const Entry& entry, const ModelSpec& architecture) {
  const std::optional<Index> layer = layer_of(entry.text);
  const Range draft = architecture.draft_layers();
  return layer && draft.first > 0 && *layer >= draft.end() &&
         place_of(entry.text, draft).region == Region::kText;
}

void offer_as_regex(const Entry& glob, std::string_view reader, Findings& findings) {
  Fix fix{glob.key, {glob.text}, {"re:" + regex_of_glob(glob.text)}};
  std::string message =
      fmt::format("{} reads {} as a glob, but vLLM and SGLang take it literally. They read {}.",
                  reader, glob.cited(), some_of(fix.add));
  findings.add(
      {Severity::kWarning, "unportable-entry", glob.text, std::move(message), std::move(fix)});
}

/// `modules` are the linear modules that nothing else excludes.
void offer_as_names(const Entry& pattern, std::string_view reader,
                    const std::vector<const Module*>& modules, Findings& findings) {
  Fix fix{pattern.key, {pattern.text}};
  for (const Module* module : modules) fix.add.push_back(module->name());
  const bool fails_everywhere =
      pattern.read_as == kBrokenRegex && std::ranges::any_of(modules, [](const Module* module) {
        return module->storage == Storage::kFloat && module->place.role == Role::kProjection &&
               module->place.region == Region::kText;
      });
  std::string message =
      fmt::format("{} {} {} as a regex, and vLLM and SGLang take it for a plain name. {}.", reader,
                  pattern.read_as == kBrokenRegex ? "fails to compile" : "reads", pattern.cited(),
                  fix.add.empty() ? "Remove it" : "All of them read " + some_of(fix.add));
  findings.add({fails_everywhere ? Severity::kError : Severity::kWarning, "unportable-entry",
                pattern.text, std::move(message), std::move(fix)});
}

}  // namespace

void check_entries(const Model& model, Findings& findings) {
  // An entry that is too wide is an error already, with a fix of its own.
  std::set<const Entry*> too_wide;
  std::map<const Entry*, std::vector<const Module*>> excluded;
  bool stores_head = false;
  std::set<Index> layers;
  for (const Module& module : model.modules) {
    if (module.storage == Storage::kPacked) too_wide.insert(module.decision.excluded_by);
    if (module.decision.excluded_by != nullptr && module.place.may_be_linear())
      excluded[module.decision.excluded_by].push_back(&module);
    stores_head = stores_head || module.place.role == Role::kHead;
    if (const std::optional<Index> layer = layer_of(module.name())) layers.insert(*layer);
  }
  // An absent layer is a finding already, and no fault of the entry.
  const auto names_absent_layer = [&](const Entry& entry) {
    const std::optional<Index> layer = layer_of(entry.text);
    return layer && *layer < model.architecture.layers() && !layers.contains(*layer);
  };

  for (const Entry& entry : model.selection.entries) {
    const bool names_tied_head = !stores_head && entry.text.find("lm_head") != std::string::npos;
    const bool unmatched = entry.uses == 0 && !names_tied_head && !names_absent_layer(entry) &&
                           (model.evidence != Evidence::kConfig ||
                            names_a_layer_past_the_last(entry, model.architecture));
    if (unmatched) {
      findings.add({.severity = Severity::kWarning,
                    .check = "unmatched-entry",
                    .module = entry.text,
                    .message = "No module matches " + entry.cited() + ".",
                    .cause = entry.key});
    }
    if (too_wide.contains(&entry)) continue;
    if (entry.read_as == kBrokenRegex || (entry.read_as == kRegex && excluded.contains(&entry))) {
      offer_as_names(entry, model.selection.reader, excluded[&entry], findings);
    } else if (entry.read_as == kGlob && !unmatched) {
      offer_as_regex(entry, model.selection.reader, findings);
    }
  }
}

}  // namespace qc::audit
