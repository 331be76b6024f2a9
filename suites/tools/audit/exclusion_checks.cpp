#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>

#include "references/base/text.hpp"
#include "suites/tools/audit/checks.hpp"

namespace qc::audit {
namespace {

/// "model.visual" for "model.visual.merger.linear_fc1".
std::string_view tower_of(std::string_view module) {
  while (place_of(parent_of(module), {}).region == Region::kTower) module = parent_of(module);
  return module;
}

class ExclusionCheck {
 public:
  ExclusionCheck(const Model& model, Findings& findings) : model_(model), findings_(findings) {
    for (const Module& module : model.modules) {
      if (module.storage == Storage::kPacked) packed_kinds_.insert(without_numbers(module.name()));
      if (module.storage == Storage::kFloat && module.place.may_be_linear() &&
          module.decision.excluded_by != nullptr) {
        rightly_excluded_[module.decision.excluded_by].push_back(&module);
        if (module.place.region == Region::kTower) listed_towers_.insert(tower_of(module.name()));
      }
    }
  }

  /// Reports a model in which nothing is quantized, though the config says so of its layers.
  bool reports_float_model() const {
    if (!packed_kinds_.empty()) return false;
    std::set<Index> layers;
    std::vector<const Module*> selected;
    for (const Module& module : model_.modules) {
      if (module.storage != Storage::kFloat || !module.decision.quantizes() ||
          severity_of_float(module) != Severity::kError)
        continue;
      selected.push_back(&module);
      if (const auto layer = layer_of(module.name()); layer && module.place.region == Region::kText)
        layers.insert(*layer);
    }
    if (layers.empty() || model_.architecture.layers() == 0) return false;
    const bool has_scales = std::ranges::any_of(selected, [](const Module* module) {
      return std::ranges::any_of(module->stored.tensors, [](const StoredTensor& tensor) {
        return mentions(tensor.ending, "weight_scale");
      });
    });
    const std::string message = fmt::format(
        "No module is quantized (here, {}), but the config quantizes {}. {}",
        describe(*selected.front()->weights()), counted(std::ssize(selected), "module"),
        has_scales ? "They have scales, so the model was saved before it was compressed."
                   : "If the model is meant to be float, remove the quantization_config from the "
                     "config. Otherwise quantize it again.");
    for (const Module* module : selected)
      findings_.error("not-excluded", module->name(), message, "all");
    return true;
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
    if (selection_.follows_tensors) return {};
    if (!place.may_be_linear() || (reach == Reach::kExperts && !place.of_experts)) return {};
    // An unknown format may be one that stores floats.
    if (module.scheme() == nullptr && module.outline() == nullptr && packed_kinds_.empty())
      return {};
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
      // A list that has some of a tower's modules is for readers that would quantize the others.
      const bool is_linear = place.role != Role::kUnknown || mentions(module.name(), ".mlp.");
      if (reach == Reach::kLayers && is_linear && listed_towers_.contains(tower_of(module.name())))
        return Severity::kError;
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
    findings_.add({.severity = severity,
                   .check = "not-excluded",
                   .module = module.name(),
                   .message = std::move(message),
                   .fix = std::move(fix),
                   .cause = "in " + without_numbers(parent_of(module.name()))});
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
    findings_.add({.severity = Severity::kError,
                   .check = "excluded",
                   .module = module.name(),
                   .message = std::move(message),
                   .fix = std::move(fix),
                   .cause = entry.cited()});
  }

  void report_unselected(const Module& module) {
    const std::string_view cause = module.place.role == Role::kHead && selection_.spares_head
                                       ? "the config's lm_head is not true"
                                       : selection_.why_unselected;
    findings_.error(
        "excluded", module.name(),
        fmt::format("It is quantized ({}), but {}.", describe(*module.weights()), cause),
        std::string(cause));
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
  /// The towers of which the config excludes a float module.
  std::set<std::string_view> listed_towers_;
};

}  // namespace

void check_exclusions(const Model& model, Findings& findings) {
  ExclusionCheck check(model, findings);
  if (check.reports_float_model()) return;
  for (const Module& module : model.modules) check.check(module);
}

}  // namespace qc::audit
