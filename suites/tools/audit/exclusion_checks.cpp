#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>

#include "suites/tools/audit/checks.hpp"

namespace qc::audit {
namespace {

using enum Entry::ReadAs;

class ExclusionCheck {
 public:
  ExclusionCheck(const Model& model, Findings& findings) : model_(model), findings_(findings) {
    for (const Module& module : model.modules) {
      if (module.storage == Storage::kPacked) packed_kinds_.insert(without_numbers(module.name()));
      if (module.storage == Storage::kFloat && module.place.may_be_linear() &&
          module.decision.excluded_by != nullptr) {
        rightly_excluded_[module.decision.excluded_by].push_back(&module);
      }
    }
  }

  void check(const Module& module) {
    if (module.storage == Storage::kFloat && module.decision.quantizes()) {
      if (const std::optional<Severity> severity = severity_of_float(module)) {
        report_float(module, *severity);
      }
    } else if (module.storage == Storage::kPacked && module.decision.excluded_by != nullptr) {
      report_excluded(module, *module.decision.excluded_by);
    } else if (module.storage == Storage::kPacked && !module.decision.quantizes() &&
               module.place.may_be_linear() && selection_.understood) {
      report_unselected(module);
    }
  }

 private:
  /// An error only where every reader of the config would quantize the module. A warning where
  /// some would, and nothing where leaving it out is the custom.
  std::optional<Severity> severity_of_float(const Module& module) const {
    const Place& place = module.place;
    const Reach reach = selection_.reach;
    if (!place.may_be_linear() || (reach == Reach::kExperts && !place.of_experts)) return {};
    // An unknown format may be one that stores floats.
    if (module.scheme() == nullptr && packed_kinds_.empty()) return {};
    if (place.region == Region::kDraft) {
      return place.role == Role::kProjection ? std::optional(Severity::kWarning) : std::nullopt;
    }
    // Whatever kind of module this is, its like in another layer is quantized.
    if (packed_kinds_.contains(without_numbers(module.name()))) return Severity::kError;
    if (place.role == Role::kHead) {
      if (!selection_.quantizes_head || model_.architecture.ties_head()) return {};
      return module.name().ends_with("lm_head") ? Severity::kError : Severity::kWarning;
    }
    if (reach == Reach::kEveryLinear) return severity_under_every_linear(module);
    if (place.role == Role::kRouter) return {};
    if (place.region == Region::kTower) {
      const bool doubtful = reach == Reach::kLayers && place.role != Role::kUnknown;
      return doubtful ? std::optional(Severity::kWarning) : std::nullopt;
    }
    return place.role == Role::kProjection ? Severity::kError : Severity::kWarning;
  }

  std::optional<Severity> severity_under_every_linear(const Module& module) const {
    if (module.place.role == Role::kRouter) {
      const std::optional<bool> linear = model_.architecture.router_is_linear();
      if (!linear) return Severity::kWarning;
      return *linear ? std::optional(Severity::kError) : std::nullopt;
    }
    // Stacked experts are no Linear to the library, though engines take them for one.
    const bool stacked = Slice(module, kFloat).experts() > 0;
    const bool doubtful =
        module.place.role == Role::kUnknown || (stacked && selection_.skips_stacked_experts);
    return doubtful ? Severity::kWarning : Severity::kError;
  }

  /// What a rank would hold in `expected`, against what the disk gives it in `stored`.
  std::string mismatch(const Module& module, const Scheme& stored, const Scheme& expected) const {
    const std::optional<MatrixSize> size = Slice(module, stored).size();
    const std::optional<MatrixSize> share = size ? model_.share_of(module, *size) : std::nullopt;
    if (!share) return "";
    const auto codes_in = [&](const Scheme& scheme) {
      return describe(decoder_of(scheme.layout).tensors(scheme, *share).front());
    };
    return fmt::format(" {} a rank expects {} against {} on disk.", model_.describe_share(module),
                       codes_in(expected), codes_in(stored));
  }

  std::string entry_for(const Module& module) const {
    if (selection_.method.entry_for == nullptr) return module.name();
    const Place& place = module.place;
    return selection_.method.entry_for(module.name(),
                                       place.fusion && !place.of_experts ? place.fusion->name : "");
  }

  void report_float(const Module& module, Severity severity) {
    const Scheme* scheme = module.scheme();
    Fix fix{selection_.exclusion_key, {}, {entry_for(module)}};
    const char* claim = "the config quantizes it";
    if (severity == Severity::kWarning) {
      claim = module.place.region == Region::kDraft ? "speculative decoding would quantize it"
                                                    : "some engines may quantize it";
    }
    std::string message = fmt::format(
        "It is not quantized ({}), but {}{}.{} Add {} to {}{}.", describe(*module.weights()), claim,
        scheme != nullptr ? " as " + scheme->layout : "",
        scheme != nullptr ? mismatch(module, kFloat, *scheme) : "", some_of(fix.add), fix.key,
        selection_.is_ordered ? ", before any other rule for it" : "");
    findings_.add({severity, "not-excluded", module.name(), std::move(message), std::move(fix)});
  }

  /// Entries for the float modules that `entry` excludes, and for no packed one.
  std::vector<std::string> narrowed(const Entry& entry) {
    std::set<std::string> spellings;
    for (const Module* module : rightly_excluded_[&entry]) {
      const std::string kind = without_numbers(module->name());
      const bool all_float = !packed_kinds_.contains(kind) && module->place.region == Region::kText;
      const auto entry_for_all = selection_.method.entry_for_all;
      const auto all = all_float && entry_for_all != nullptr ? entry_for_all(kind) : std::nullopt;
      spellings.insert(all.value_or(entry_for(*module)));
    }
    return {spellings.begin(), spellings.end()};
  }

  void report_excluded(const Module& module, const Entry& entry) {
    // One edit serves every module that the entry wrongly excludes, so only the first carries it.
    std::optional<Fix> fix;
    const auto [advice, is_first] = advice_.try_emplace(&entry);
    if (is_first) {
      fix = {entry.key, {entry.text}, narrowed(entry)};
      advice->second =
          fix->add.empty() ? "Remove that entry" : "Replace that entry with " + some_of(fix->add);
    }
    const Scheme* stored = scheme_on_disk(module);
    std::string message = fmt::format(
        "It is quantized ({}), but {} excludes it.{} {}.", describe(*module.weights()),
        entry.cited(), stored != nullptr ? mismatch(module, *stored, kFloat) : "", advice->second);
    findings_.add(
        {Severity::kError, "excluded", module.name(), std::move(message), std::move(fix)});
  }

  void report_unselected(const Module& module) {
    const std::string_view cause = module.place.role == Role::kHead && selection_.spares_head
                                       ? "the config's lm_head is not true"
                                       : selection_.why_unselected;
    findings_.error(
        "excluded", module.name(),
        fmt::format("It is quantized ({}), but {}.", describe(*module.weights()), cause));
  }

  /// The first of the config's schemes whose codes the module has.
  const Scheme* scheme_on_disk(const Module& module) const {
    for (const Rule& rule : selection_.rules) {
      if (!rule.scheme || !rule.scheme->quantized()) continue;
      const TensorSpec codes = decoder_of(rule.scheme->layout).tensors(*rule.scheme, {}).front();
      const StoredTensor* found = module.stored.find(codes.suffix);
      if (found != nullptr && found->header &&
          std::ranges::count(codes.dtypes, found->header->dtype) != 0) {
        return &*rule.scheme;
      }
    }
    return nullptr;
  }

  inline static const Scheme kFloat;

  const Model& model_;
  const ModuleSelection& selection_ = model_.selection;
  Findings& findings_;
  /// The names of the packed modules, without their numbers.
  std::set<std::string> packed_kinds_;
  std::map<const Entry*, std::vector<const Module*>> rightly_excluded_;
  std::map<const Entry*, std::string> advice_;
};

/// For a config alone, whose modules are known only in part.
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
  // These are errors already, with a fix of their own.
  std::set<const Entry*> too_wide;
  std::map<const Entry*, std::vector<const Module*>> excluded;
  bool stores_head = false;
  for (const Module& module : model.modules) {
    if (module.storage == Storage::kPacked) too_wide.insert(module.decision.excluded_by);
    if (module.decision.excluded_by != nullptr && module.place.may_be_linear())
      excluded[module.decision.excluded_by].push_back(&module);
    stores_head = stores_head || module.place.role == Role::kHead;
  }

  for (const Entry& entry : model.selection.entries) {
    const bool names_tied_head = !stores_head && entry.text.find("lm_head") != std::string::npos;
    const bool unmatched = entry.uses == 0 && !names_tied_head &&
                           (model.evidence != Evidence::kConfig ||
                            names_a_layer_past_the_last(entry, model.architecture));
    if (unmatched) {
      findings.warn("unmatched-entry", entry.text, "No module matches " + entry.cited() + ".");
    }
    if (too_wide.contains(&entry)) continue;
    if (entry.read_as == kBrokenRegex || (entry.read_as == kRegex && excluded.contains(&entry))) {
      offer_as_names(entry, model.selection.reader, excluded[&entry], findings);
    } else if (entry.read_as == kGlob && !unmatched) {
      offer_as_regex(entry, model.selection.reader, findings);
    }
  }
}

void check_exclusions(const Model& model, Findings& findings) {
  ExclusionCheck check(model, findings);
  for (const Module& module : model.modules) check.check(module);
}

}  // namespace qc::audit
