// Each size that the ranks share becomes a RankNeed. Those that are not met are the findings, and
// all of them together tell which ranks would fit.

#include <map>
#include <set>

#include <fmt/core.h>

#include "references/base/text.hpp"
#include "suites/tools/audit/assumed_modules.hpp"
#include "suites/tools/audit/checks.hpp"

namespace qc::audit {
namespace {

using enum RankNeed::Over;

/// How a module is stored, as far as a split goes.
struct Packing {
  std::string_view name;
  /// What a rank's rows, and its columns, must be a multiple of.
  MatrixSize unit{1, 1};
  /// The rows and the columns that share a scale.
  MatrixSize scaled;
};

/// The packing of the modules under a rule. Nothing if their format is not known.
std::optional<Packing> packing_of(const Rule& rule) {
  if (rule.outline)
    return Packing{rule.outline->id, rule.outline->alignment(), rule.outline->alignment()};
  if (!rule.scheme) return std::nullopt;
  const Scheme& scheme = *rule.scheme;
  return Packing{scheme.layout,
                 decoder_of(scheme.layout).alignment(scheme),
                 {scheme.weights.block_rows, scheme.weights.group_size}};
}

class SplitCheck {
 public:
  SplitCheck(const Model& model, Findings& findings) : model_(model), findings_(findings) {}

  void run() {
    check_experts();
    check_heads();
    for (const Module& module : model_.modules) {
      if (module.place.may_be_linear() && (assumed_ || module.storage != Storage::kNothing))
        check_module(module);
    }
    const std::string advice = fitting_ranks(needs_, ranks_);
    for (Finding& error : errors_) {
      error.message += " " + advice;
      findings_.add(std::move(error));
    }
    if (ranks_.tp > 1) say_what_was_not_checked();
  }

 private:
  /// Notes the need, and tells whether it is met.
  bool require(const RankNeed& need) {
    needs_.insert(need);
    return need.is_met(ranks_);
  }

  void fail(std::string module, const std::string& message) {
    errors_.push_back({.severity = Severity::kError,
                       .check = "split",
                       .module = std::move(module),
                       .message = message,
                       .cause = message});
  }

  void check_experts() {
    // For each layer, its experts: by their names, or by the first dimension where they are
    // stacked.
    std::map<std::string_view, std::set<std::string_view>> named;
    std::map<std::string_view, Index> counts;
    for (const Module& module : model_.modules) {
      if (!module.place.of_experts) continue;
      const std::string& layer = module.place.fusion->name;
      const StoredTensor* weights = module.weights();
      if (parent_of(module.name()) != layer) {
        named[layer].insert(parent_of(module.name()));
      } else if (weights != nullptr && weights->header && weights->header->shape.size() > 2) {
        counts[layer] = weights->header->shape.front();
      }
    }
    for (const auto& [layer, experts] : named) counts[layer] = std::ssize(experts);
    const Index stated = model_.architecture.experts();
    if (counts.empty() && stated > 0) counts[""] = stated;
    if (counts.empty() && ranks_.ep > 1)
      findings_.not_checked("No experts were found for --ep to share out.");
    for (const auto& [layer, count] : counts) {
      if (require({kExpertRanks, count})) continue;
      fail(std::string(layer),
           fmt::format("At --ep {0} the {1} experts do not divide among {0} ranks: some would "
                       "hold {2}, and others {3}.",
                       ranks_.ep, count, count / ranks_.ep + 1, count / ranks_.ep));
    }
  }

  void check_heads() {
    std::set<HeadCount> counts;
    for (const LayerPlan& layer : model_.plan.layers)
      counts.insert(layer.heads.begin(), layer.heads.end());
    if (const ModelSpec& architecture = model_.architecture;
        counts.empty() && architecture.heads() > 0) {
      counts = {{"attention heads", architecture.heads()},
                {"key-value heads", architecture.key_value_heads(), true}};
    }
    if (counts.empty() && ranks_.tp > 1)
      findings_.not_checked("The config gives no number of attention heads to divide by --tp.");
    for (const auto& [noun, count, may_be_copied] : counts) {
      if (count == 0 || require({may_be_copied ? kTensorRanksOrCopies : kTensorRanks, count}) ||
          splits_heads_)
        continue;
      splits_heads_ = true;
      fail(first_named(noun == "key-value heads"   ? "k_proj"
                       : noun == "attention heads" ? "o_proj"
                                                   : "out_proj"),
           fmt::format(
               "At --tp {} the {} {} {}.", ranks_.tp, count, noun,
               may_be_copied
                   ? fmt::format("can be neither divided among {} ranks nor copied evenly to them",
                                 ranks_.tp)
                   : fmt::format("do not divide among {} ranks", ranks_.tp)));
      heads_cause_ = errors_.back().cause;
    }
  }

  std::string first_named(std::string_view name) const {
    const auto found = std::ranges::find_if(model_.modules, [&](const Module& module) {
      return module.place.region == Region::kText &&
             usual_name(last_segment(module.name())) == name;
    });
    return found == model_.modules.end() ? "" : found->name();
  }

  void check_module(const Module& module) {
    const Place& place = module.place;
    const bool reached = model_.selection.reach != Reach::kExperts || place.of_experts;
    const bool quantized =
        assumed_ ? module.decision.quantizes() && reached : module.storage == Storage::kPacked;
    const bool is_text = place.region == Region::kText;
    if (place.split == Split::kNothing ||
        (!quantized && (!is_text || place.split == Split::kUnknown)))
      return;
    std::optional<Packing> packing = Packing{kFloatLayout};
    if (quantized)
      packing =
          module.decision.quantizes() ? packing_of(*module.decision.rules.front()) : std::nullopt;
    // Whatever its format, a module's size must at least divide.
    const std::optional<MatrixSize> size = model_.size_of(module);
    bool checked = size && packing;
    if (size && place.split == Split::kUnknown) {
      checked = is_text && packing && fits_either_way(*size, *packing);
    } else if (size && rival_entry(module) != nullptr) {
      check_under_each_rule(module, *size);
      checked = true;
    } else if (size) {
      check_matrix(module, *size, packing.value_or(Packing{kFloatLayout}));
    }
    checked_any_ = checked_any_ || (checked && is_text);
    if (!checked && (place.split == Split::kUnknown || model_.pieces_of(module) > 1))
      (is_text ? unchecked_ : avoidable_).insert(without_numbers(module.name()));
  }

  bool fits_either_way(MatrixSize size, const Packing& packing) {
    return require({kTensorRanks, size.rows, packing.unit.rows}) &&
           require({kTensorRanks, size.cols, packing.unit.cols});
  }

  /// An entry that may call an assumed module by another name, or null.
  const Entry* rival_entry(const Module& module) {
    if (!assumed_ || model_.architecture.has_usual_layers()) return nullptr;
    const Block block = model_.planned(module)->block;
    const auto [doubt, is_new] = doubts_.try_emplace(block);
    if (is_new) doubt->second = entry_with_other_names(model_.selection, block);
    return doubt->second;
  }

  /// If it fits however it is stored, its name does not matter.
  void check_under_each_rule(const Module& module, MatrixSize size) {
    if (!check_matrix(module, size, {kFloatLayout})) return;
    for (const Rule& rule : model_.selection.rules) {
      const std::optional<Packing> packing = packing_of(rule);
      if (packing && require(model_.need_of(module, size, packing->unit))) continue;
      if (!doubted_.insert(model_.planned(module)->block).second) return;
      findings_.warn("not-checked", module.name(),
                     fmt::format("It may not split at --tp {} if it is quantized. Its name is "
                                 "assumed, and {} shows that this architecture has others. Give "
                                 "the index or the tensors.",
                                 ranks_.tp, rival_entry(module)->cited()));
    }
  }

  bool check_matrix(const Module& module, MatrixSize size, const Packing& packing) {
    const RankNeed need = model_.need_of(module, size, packing.unit);
    // A tower can be copied to every rank, and engines pad gpt-oss's experts.
    const bool avoidable = module.place.region != Region::kText ||
                           (model_.selection.reach == Reach::kExperts && module.place.of_experts);
    if (avoidable ? need.is_met(ranks_) : require(need)) return true;

    Finding finding{avoidable ? Severity::kWarning : Severity::kError, "split", module.name(),
                    why_not(module, size, packing)};
    // The projections of a block share its width, in every layer and expert.
    finding.cause = fmt::format("{} {} {}", static_cast<int>(need.over), need.size,
                                without_numbers(parent_of(module.name())));
    const PlannedLinear* planned = model_.planned(module);
    if (avoidable) {
      finding.message += " An engine may pad it, copy it, or not load it.";
      findings_.add(std::move(finding));
      return false;
    }
    if (splits_heads_ && planned != nullptr && planned->block <= Block::kRecurrent)
      finding.cause = heads_cause_;
    errors_.push_back(std::move(finding));
    return false;
  }

  std::string why_not(const Module& module, MatrixSize size, const Packing& packing) const {
    const bool by_inputs = module.place.split == Split::kInputs;
    const auto along = [&](MatrixSize sizes) { return by_inputs ? sizes.cols : sizes.rows; };
    const char* side = by_inputs ? "inputs" : "outputs";
    const std::string whole = to_string(Shape{size.rows, size.cols});
    const std::optional<MatrixSize> share = model_.share_of(module, size);
    if (!share) {
      return fmt::format("{} the {} {} of {} do not divide among {} ranks.",
                         model_.describe_share(module), along(size) / module.place.parts, side,
                         whole, model_.pieces_of(module));
    }
    return fmt::format(
        "{} a rank holds {} of {}, and {} {} are no multiple of the {} that {} in {}.",
        model_.describe_share(module), to_string(Shape{share->rows, share->cols}), whole,
        along(*share), side, along(packing.unit),
        along(packing.unit) == along(packing.scaled) ? "share a group's scale"
                                                     : "are packed together",
        packing.name);
  }

  void say_what_was_not_checked() {
    const auto listing = [](const std::set<std::string>& names) {
      return fmt::format("How --tp splits these modules is not known: {}.",
                         some_of({names.begin(), names.end()}));
    };
    if (!avoidable_.empty()) findings_.note_limit(listing(avoidable_));
    if (!unchecked_.empty()) {
      findings_.not_checked(listing(unchecked_));
    } else if (!checked_any_) {
      findings_.not_checked("No module is known whose size --tp could be checked against.");
    }
    if (!assumed_) return;
    for (const std::string& setting : model_.plan.not_understood) {
      findings_.not_checked(fmt::format(
          "The matrices that come with {} are not known, nor how --tp splits them.", setting));
    }
  }

  const Model& model_;
  Findings& findings_;
  const Ranks ranks_ = model_.ranks;
  const bool assumed_ = model_.evidence == Evidence::kConfig;
  std::set<RankNeed> needs_;
  /// Errors are held back until the ranks that fit are known.
  std::vector<Finding> errors_;
  /// Where the heads do not divide, that is why attention's matrices do not.
  bool splits_heads_ = false;
  std::string heads_cause_;
  std::map<Block, const Entry*> doubts_;
  std::set<Block> doubted_;
  bool checked_any_ = false;
  std::set<std::string> unchecked_;
  /// Engines can copy a tower or leave out a draft layer, so a pass does not rest on those.
  std::set<std::string> avoidable_;
};

}  // namespace

void check_splits(const Model& model, Findings& findings) {
  if (model.ranks.tp > 1 || model.ranks.ep > 1) SplitCheck(model, findings).run();
}

}  // namespace qc::audit
