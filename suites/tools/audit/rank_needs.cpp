#include "suites/tools/audit/rank_needs.hpp"

#include <algorithm>
#include <numeric>
#include <optional>

#include <fmt/core.h>

namespace qc::audit {
namespace {

/// No larger --tp is offered, which keeps the search short.
constexpr Index kMostOffered = 256;

/// Ranks that fit at this --tp: with the --ep that was asked for, or else the least that fits.
std::optional<Ranks> fitting_at(const std::set<RankNeed>& needs, Index tp, Index asked_ep) {
  const bool has_experts = std::ranges::count(needs, RankNeed::Over::kExpertRanks, &RankNeed::over);
  const auto fits = [&](Index ep) {
    return tp % ep == 0 && (ep == 1 || has_experts) &&
           std::ranges::all_of(needs, [&](const RankNeed& need) { return need.is_met({tp, ep}); });
  };
  if (fits(asked_ep)) return Ranks{tp, asked_ep};
  for (Index ep = 1; ep <= tp; ++ep) {
    if (fits(ep)) return Ranks{tp, ep};
  }
  return std::nullopt;
}

std::string options_of(Ranks ranks) {
  return fmt::format("--tp {}{}", ranks.tp, ranks.ep > 1 ? fmt::format(" --ep {}", ranks.ep) : "");
}

}  // namespace

Index RankNeed::pieces(Ranks ranks) const {
  if (over == Over::kExpertRanks) return ranks.ep;
  if (over == Over::kRanksOfAnExpert) return ranks.tp / std::gcd(ranks.tp, ranks.ep);
  return most_pieces > 0 ? std::min(ranks.tp, most_pieces) : ranks.tp;
}

bool RankNeed::is_met(Ranks ranks) const {
  const Index count = pieces(ranks);
  if (count == 1 || (over == Over::kTensorRanksOrCopies && size > 0 && count % size == 0))
    return true;
  return size % count == 0 && size / count % unit == 0;
}

std::string fitting_ranks(const std::set<RankNeed>& needs, Ranks asked) {
  for (Index tp = std::min(std::max(asked.tp, asked.ep), kMostOffered); tp > 1; --tp) {
    if (const std::optional<Ranks> ranks = fitting_at(needs, tp, asked.ep))
      return fmt::format("The model fits {}.", options_of(*ranks));
  }
  return "On no more ranks than these, the model fits only --tp 1.";
}

}  // namespace qc::audit
