#include "suites/moe/block_stand_in.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace qc {
namespace {

struct Candidate {
  BlockCase block;
  Words substitutions;
};

std::string described(const Router& router, bool has_choice_bias) {
  std::string text = kScoringNames(router.scoring);
  if (has_choice_bias) text += router.chooses_by_logits ? " with biased logits" : " with a bias";
  if (router.top_groups != router.groups)
    text += fmt::format(" in {} of {} groups", router.top_groups, router.groups);
  if (router.renormalize) text += ", renormalized";
  if (router.scaling != 1) text += fmt::format(", times {}", router.scaling);
  return text;
}

std::string described_shared(Index width, bool gated) {
  if (width == 0) return "no shared expert";
  return fmt::format("a {}shared expert {} wide", gated ? "gated " : "", width);
}

/// Whether the model's block has a part that this architecture lacks.
bool has_more(const RealBlock& own, const ModelFamily& family) {
  const BlockFeature feature = own.family->feature;
  if (feature == BlockFeature::kCappedLogits) return !own.router || own.router->logit_cap != 0;
  return feature != BlockFeature::kNone && feature != family.feature;
}

Candidate as_family(const RealBlock& own, const MoeCase& layer, const ModelFamily& family,
                    Index unit) {
  using enum RouterRule::Renormalize;
  const RouterRule& rule = *family.router;
  const Router wanted = own.router.value_or(Router{.renormalize = true});
  BlockCase block{.layer = layer, .family = std::string(family.id)};
  block.renormalize =
      rule.renormalize == kAlways || (rule.renormalize != kNever && wanted.renormalize);
  if (rule.scaling != 0) block.routed_scaling = wanted.scaling;
  if (rule.groups > 1) {
    block.groups = wanted.groups;
    block.top_groups = wanted.top_groups;
  }
  if (!family.shared.module.empty()) {
    const Index step = family.shared.gated ? unit : layer.intermediate;
    block.shared_width = std::max(ceil_div(own.shared_width, step), Index{1}) * step;
  }

  Words notes;
  const std::string router =
      described(block.router(), rule.choice_bias != RouterRule::ChoiceBias::kNone);
  const std::string own_router = own.router ? described(wanted, own.has_choice_bias) : "not known";
  if (router != own_router)
    notes.push_back(
        fmt::format("the router is {}, in place of the model's, which is {}", router, own_router));
  if (own.family == nullptr) {
    notes.push_back(
        fmt::format("the block is that of {}, since that of '{}' is not known", family.id, own.id));
    return {block, notes};
  }
  const std::string shared = described_shared(block.shared_width, family.shared.gated);
  const std::string own_shared = described_shared(own.shared_width, own.family->shared.gated);
  if (shared != own_shared)
    notes.push_back(fmt::format("the block has {}, where the model has {}", shared, own_shared));
  if (has_more(own, family))
    notes.push_back(fmt::format("the block lacks the parts that only {} has", own.id));
  return {block, notes};
}

}  // namespace

BlockCase block_like(const RealBlock& own, const MoeCase& layer, const Words& families, Index unit,
                     Words& substitutions) {
  std::vector<Candidate> candidates;
  for (const std::string& id : families) {
    Candidate candidate = as_family(own, layer, *find_family(id), unit);
    if (candidate.block.well_formed()) candidates.push_back(std::move(candidate));
  }
  if (candidates.empty())
    throw Skip("no architecture of moe.block_families takes the model's experts");
  const Candidate best = std::ranges::min(candidates, {}, [&](const Candidate& candidate) {
    const ModelFamily& family = *find_family(candidate.block.family);
    const bool biased = family.router->choice_bias != RouterRule::ChoiceBias::kNone;
    return std::tuple(candidate.substitutions.size(),
                      own.router && own.router->scoring != family.router->scoring,
                      biased != own.has_choice_bias, &family != own.family);
  });
  substitutions.insert(substitutions.end(), best.substitutions.begin(), best.substitutions.end());
  return best.block;
}

}  // namespace qc
