#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>

#include "suites/tools/audit/checks.hpp"

namespace qc::audit {
namespace {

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
               module.place.may_be_linear() && model_.selection.is_understood()) {
      report_unselected(module);
    }
  }

 private:
  /// An error only where every reader of the config would quantize the module. A warning where
  /// some would, and nothing where leaving it out is the custom.
  std::optional<Severity> severity_of_float(const Module& module) const {
    const Place& place = module.place;
    const Reach reach = model_.selection.reach();
    if (!place.may_be_linear() || (reach == Reach::kExperts && !place.of_experts)) return {};
    // An unknown format may be one that stores floats.
    if (module.scheme() == nullptr && packed_kinds_.empty()) return {};
    if (place.region == Region::kDraft) {
      return place.role == Role::kProjection ? std::optional(Severity::kWarning) : std::nullopt;
    }
    // Whatever kind of module this is, its like in another layer is quantized.
    if (packed_kinds_.contains(without_numbers(module.name()))) return Severity::kError;
    if (place.role == Role::kHead) {
      if (!model_.selection.quantizes_head() || model_.architecture.ties_head()) return {};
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
    const bool doubtful = module.place.role == Role::kUnknown ||
                          (stacked && model_.selection.method() == "compressed-tensors");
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

  void report_float(const Module& module, Severity severity) {
    const Selection& selection = model_.selection;
    const Scheme* scheme = module.scheme();
    Fix fix{selection.exclusion_key(), {}, {selection.spelling_for(module.name(), module.place)}};
    const char* claim = "the config quantizes it";
    if (severity == Severity::kWarning) {
      claim = module.place.region == Region::kDraft ? "speculative decoding would quantize it"
                                                    : "some engines may quantize it";
    }
    std::string message = fmt::format(
        "It is not quantized ({}), but {}{}.{} Add {} to {}{}.", describe(*module.weights()), claim,
        scheme != nullptr ? " as " + scheme->layout : "",
        scheme != nullptr ? mismatch(module, kFloat, *scheme) : "", some_of(fix.add), fix.key,
        fix.key == "dynamic" ? ", before any other rule for it" : "");
    findings_.add({severity, "not-excluded", module.name(), std::move(message), std::move(fix)});
  }

  /// Entries for the float modules that `entry` excludes, and for no packed one.
  std::vector<std::string> narrowed(const Entry& entry) {
    std::set<std::string> spellings;
    for (const Module* module : rightly_excluded_[&entry]) {
      const std::string kind = without_numbers(module->name());
      const bool all_float = !packed_kinds_.contains(kind) && module->place.region == Region::kText;
      const auto for_all = all_float ? model_.selection.spelling_for_all(kind) : std::nullopt;
      spellings.insert(
          for_all.value_or(model_.selection.spelling_for(module->name(), module->place)));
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
    const std::string& method = model_.selection.method();
    const char* cause = "no target of the config covers it";
    if (method.empty()) cause = "there is no quantization config";
    if (method == "gptq") {
      cause = module.place.role == Role::kHead ? "the config's lm_head is not true"
                                               : "modules_in_block_to_quantize does not list it";
    }
    findings_.error(
        "excluded", module.name(),
        fmt::format("It is quantized ({}), but {}.", describe(*module.weights()), cause));
  }

  /// The first of the config's schemes whose codes the module has.
  const Scheme* scheme_on_disk(const Module& module) const {
    for (const Rule& rule : model_.selection.rules()) {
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
  Findings& findings_;
  /// The names of the packed modules, without their numbers.
  std::set<std::string> packed_kinds_;
  std::map<const Entry*, std::vector<const Module*>> rightly_excluded_;
  std::map<const Entry*, std::string> advice_;
};

}  // namespace

void check_exclusions(const Model& model, Findings& findings) {
  ExclusionCheck check(model, findings);
  for (const Module& module : model.modules) check.check(module);
}

}  // namespace qc::audit
