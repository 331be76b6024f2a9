#include "references/ops/grouped_router.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

namespace qc {
namespace {

/// A key, and the group or expert that has it.
using Ranked = std::vector<std::pair<double, Index>>;

/// Gives the gap to the best of those dropped.
double keep_best(Ranked& ranked, Index count) {
  if (count >= std::ssize(ranked)) return HUGE_VAL;
  std::ranges::sort(ranked, std::greater<>());
  const double gap = ranked[count - 1].first - ranked[count].first;
  ranked.resize(count);
  return gap;
}

}  // namespace

GroupedChoice route_by_groups(std::span<const double> logits, const GroupedRouter& router) {
  const auto score = [&](Index expert) { return 1 / (1 + std::exp(-logits[expert])); };
  const Index size = std::ssize(logits) / router.groups;
  const auto add_members = [&](Index group, Ranked& ranked) {
    for (Index expert = group * size; expert < (group + 1) * size; ++expert)
      ranked.emplace_back(score(expert) + router.bias[expert], expert);
  };

  Ranked groups;
  for (Index group = 0; group < router.groups; ++group) {
    Ranked members;
    add_members(group, members);
    keep_best(members, 2);
    groups.emplace_back(members[0].first + members[1].first, group);
  }
  const double group_margin = keep_best(groups, router.top_groups);
  Ranked experts;
  for (const auto& [key, group] : groups) add_members(group, experts);
  GroupedChoice choice{std::vector<Estimate>(logits.size()),
                       std::min(group_margin, keep_best(experts, router.top_k))};

  double total = 0;
  for (const auto& [key, expert] : experts) total += score(expert);
  // As for SiLU, a sigmoid is off by 4u(2 + |x|), above and below the line; the sum adds u a term.
  const auto [lowest, highest] = std::ranges::minmax(logits);
  const double relative = kUnitRoundoff * (8 * (2 + std::max(-lowest, highest)) +
                                           static_cast<double>(router.top_k + 4));
  for (const auto& [key, expert] : experts) {
    Estimate& weight = choice.weights[expert];
    weight.value = score(expert) / (router.renormalize ? total : 1);
    weight.add_error(relative * weight.value);
  }
  return choice;
}

}  // namespace qc
