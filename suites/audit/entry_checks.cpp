#include <set>

#include <fmt/core.h>

#include "suites/audit/checks.hpp"

namespace qc::audit {
namespace {

/// For a config alone, whose modules are known only in part.
bool names_a_layer_past_the_last(const Entry& entry, const Architecture& architecture) {
  const std::optional<Index> layer = layer_of(entry.text);
  const Range draft = architecture.draft_layers();
  return layer && draft.first > 0 && *layer >= draft.end() &&
         place_of(entry.text, draft).region == Region::kText;
}

void offer_as_regex(const Entry& glob, Findings& findings) {
  Fix fix{glob.key, {glob.text}, {"re:" + regex_of_glob(glob.text)}};
  std::string message =
      fmt::format("Quark reads {} as a glob, but vLLM and SGLang take it literally. They read {}.",
                  glob.cited(), some_of(fix.add));
  findings.add(
      {Severity::kWarning, "unportable-entry", glob.text, std::move(message), std::move(fix)});
}

}  // namespace

void check_entries(const Model& model, Findings& findings) {
  // These are errors already, with a fix of their own.
  std::set<const Entry*> too_wide;
  bool stores_head = false;
  for (const Module& module : model.modules) {
    if (module.storage == Storage::kPacked) too_wide.insert(module.decision.excluded_by);
    stores_head = stores_head || module.place.role == Role::kHead;
  }

  for (const Entry& entry : model.selection.entries()) {
    const bool names_tied_head = !stores_head && entry.text.find("lm_head") != std::string::npos;
    const bool unmatched = entry.uses == 0 && !names_tied_head &&
                           (model.evidence != Evidence::kConfig ||
                            names_a_layer_past_the_last(entry, model.architecture));
    if (unmatched) {
      findings.warn("unmatched-entry", entry.text, "No module matches " + entry.cited() + ".");
    } else if (entry.is_glob && model.selection.method() == "quark" && !too_wide.contains(&entry)) {
      offer_as_regex(entry, findings);
    }
  }
}

}  // namespace qc::audit
