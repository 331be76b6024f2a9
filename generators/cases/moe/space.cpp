#include "generators/cases/moe/space.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "generators/layouts/encoder.hpp"

namespace qc {
namespace {

/// With fewer outputs than this, all of them could by chance be too small to judge.
constexpr Index kSmallestSize = 32;

struct Limits {
  Index size;
  Index experts;
  Index top_k;
  Index tokens;
  /// Multiply-adds in a probe case. Past them it takes a sample of its tokens.
  Index probe_work;
};

constexpr auto kLimitsByTier = std::to_array<Limits>({
    {192, 6, 3, 20, Index{1} << 27},
    {384, 8, 4, 70, Index{1} << 28},
    {768, 12, 6, 140, Index{1} << 29},
    {1024, 16, 8, 300, Index{1} << 30},
});

constexpr Limits kTinyLimits{kSmallestSize, 2, 2, 2, 0};

/// Half the time, on or beside one of the tiles.
Index choose_size(Index unit, Index lowest, Index highest, std::vector<Index> tiles) {
  const Index least = ceil_div(lowest, unit);
  std::erase(tiles, 0);
  if (tiles.empty() || one_time_in(2))
    return unit * choose_between(least, std::max(least + 1, highest / unit));
  const Index tile = choose_from(tiles);
  const Index edge = tile * choose_between(1, std::max<Index>(1, highest / tile));
  return unit * std::max(least, edge / unit + choose_between(-1, 2));
}

/// The cases inside one support.
class SupportedCases {
 public:
  SupportedCases(MoeSupport support, Tier tier, MoeFocus focus)
      : support_(std::move(support)),
        schemes_(support_.schemes()),
        limits_(focus.tiny ? kTinyLimits : kLimitsByTier.at(static_cast<std::size_t>(tier))),
        focus_(std::move(focus)) {
    for (const MoeExtra extra : focus_.extras ? moe_extras() : std::vector<MoeExtra>()) {
      std::vector<Scheme> schemes = support_.schemes_with(extra);
      if (!schemes.empty()) extras_.emplace_back(extra, std::move(schemes));
    }
    for (const Scheme& scheme : focus_.every_edge ? schemes_ : std::vector<Scheme>()) {
      for (const std::string& name : classes_of(scheme)) schemes_by_class_[name].push_back(scheme);
    }
  }

  Params draw() const { return draw_among(schemes_); }

  std::optional<Params> try_to_draw_in(const MoeEdge& edge) const {
    MoeCase drawn = draw_any(schemes_);
    edge.aim(drawn);
    return contains(drawn) && edge.holds(drawn) ? std::optional(drawn.params()) : std::nullopt;
  }

  /// Nothing unless the class is one of classes_of() some scheme.
  std::optional<Params> draw_in_schemes_of(const std::string& edge_class) const {
    const auto found = schemes_by_class_.find(edge_class);
    if (found == schemes_by_class_.end()) return std::nullopt;
    return draw_among(found->second);
  }

  std::vector<Params> simpler(const MoeCase& start) const {
    std::vector<Params> candidates;
    const auto consider = [&]<class T>(T MoeCase::* field, const std::vector<T>& values) {
      for (const T& value : values) {
        if (value == start.*field) break;
        MoeCase candidate = start;
        candidate.*field = value;
        if (contains(candidate)) candidates.push_back(candidate.params());
      }
    };
    const auto [tp, ep] = start.parallelism;
    const Index unit = support_.size_unit(start.scheme);
    consider(&MoeCase::sequence, {false});
    consider(&MoeCase::exponents, {MoeExponents()});
    consider(&MoeCase::tokens, smaller_sizes(start.tokens, 1));
    consider(&MoeCase::parallelism, {{1, ep}, {2, ep}});
    consider(&MoeCase::parallelism, {{tp, 1}, {tp, 2}});
    consider(&MoeCase::routing, {RoutingKind::kRandom});
    consider(&MoeCase::top_k, smaller_sizes(start.top_k, 1));
    consider(&MoeCase::experts, smaller_sizes(start.experts, start.top_k));
    consider(&MoeCase::hidden, smaller_sizes(start.hidden, kSmallestSize, unit));
    consider(&MoeCase::intermediate,
             smaller_sizes(start.intermediate, kSmallestSize,
                           support_.intermediate_unit(start.scheme, start.extra) * tp));
    consider(&MoeCase::files, {1});
    consider(&MoeCase::stacked, {false});
    consider(&MoeCase::layer, {0});
    consider(&MoeCase::data, focus_.data);
    consider(&MoeCase::dtype, support_.dtypes);
    consider(&MoeCase::scheme, schemes_);
    return candidates;
  }

  bool contains(const MoeCase& moe_case) const {
    return moe_case.well_formed() && !support_.unsupported(moe_case) && focus_.wanted(moe_case);
  }

 private:
  Params draw_among(const std::vector<Scheme>& schemes) const {
    return first_drawn([&]() -> std::optional<Params> {
      const MoeCase drawn = draw_any(schemes);
      return contains(drawn) ? std::optional(drawn.params()) : std::nullopt;
    });
  }

  /// Each layout is as likely as the next, however many schemes it has.
  Scheme choose_scheme(const std::vector<Scheme>& among) const {
    const std::string layout = choose_from(support_.layouts);
    std::vector<Scheme> schemes;
    std::ranges::copy_if(among, std::back_inserter(schemes),
                         [&](const Scheme& scheme) { return scheme.layout == layout; });
    return choose_from(schemes.empty() ? among : schemes);
  }

  MoeCase choose_scheme_and_extra(const std::vector<Scheme>& among) const {
    if (extras_.empty()) return {.scheme = choose_scheme(among)};
    const auto& [extra, schemes] = extras_[choose_between(0, std::ssize(extras_) - 1)];
    return {.scheme = choose_scheme(schemes), .extra = extra};
  }

  MoeCase draw_any(const std::vector<Scheme>& among) const {
    MoeCase drawn = choose_scheme_and_extra(among);
    drawn.dtype = choose_from(support_.dtypes);
    if (one_time_in(2)) drawn.parallelism.tp = choose_from(support_.tp);
    if (one_time_in(2)) drawn.parallelism.ep = choose_from(support_.ep);
    drawn.experts =
        choose_between(drawn.parallelism.ep, std::max(drawn.parallelism.ep + 1, limits_.experts));
    drawn.top_k = choose_between(1, std::min(drawn.experts, limits_.top_k));

    const Index unit = support_.size_unit(drawn.scheme);
    const std::vector<Index> tiles =
        focus_.tiny ? std::vector<Index>() : std::vector{support_.tile_n, support_.tile_k};
    const Index on_rank = choose_size(support_.intermediate_unit(drawn.scheme, drawn.extra),
                                      kSmallestSize, limits_.size / drawn.parallelism.tp, tiles);
    drawn.intermediate = on_rank * drawn.parallelism.tp;
    drawn.hidden = one_time_in(6) ? on_rank * choose_between(1, 2)
                                  : choose_size(unit, kSmallestSize, limits_.size, tiles);

    drawn.data = choose_from(focus_.data);
    if (drawn.is_probe()) {
      const Index work_per_token = 3 * drawn.top_k * drawn.hidden * drawn.intermediate;
      drawn.tokens =
          std::clamp<Index>(limits_.probe_work / work_per_token, 1, drawn.tokens_to_cover());
    } else {
      drawn.tokens = one_time_in(8) ? 1 : choose_size(1, 1, limits_.tokens, {support_.tile_m});
      drawn.routing = static_cast<RoutingKind>(one_time_in(2) ? 0 : choose_between(1, 2));
    }
    drawn.layer = choose_from<Index>({0, 1, 11});
    const ExpertStorage storage = encoder_of(drawn.scheme.layout).expert_storage;
    drawn.stacked =
        storage == ExpertStorage::kStacked ||
        (storage == ExpertStorage::kEither && support_.takes_stacked() && one_time_in(2));
    drawn.files = one_time_in(4) ? choose_between(2, 3) : 1;
    return drawn;
  }

  MoeSupport support_;
  std::vector<Scheme> schemes_;
  std::map<std::string, std::vector<Scheme>> schemes_by_class_;
  /// Each with the schemes that can have it. Empty unless they are in focus.
  std::vector<std::pair<MoeExtra, std::vector<Scheme>>> extras_;
  Limits limits_;
  MoeFocus focus_;
};

class MoeSpace final : public CaseSpace {
 public:
  MoeSpace(std::vector<SupportedCases> parts, std::vector<MoeEdge> edges)
      : parts_(std::move(parts)), edges_(std::move(edges)) {}

  Params draw() const override { return parts_[choose_between(0, std::ssize(parts_) - 1)].draw(); }

  Params draw_towards(const std::string& edge_class) const override {
    const MoeEdge& edge = *std::ranges::find(edges_, edge_class, &MoeEdge::name);
    if (edge.aim)
      return first_drawn(
          [&] { return parts_[choose_between(0, std::ssize(parts_) - 1)].try_to_draw_in(edge); });
    for (const SupportedCases& part : parts_) {
      if (std::optional<Params> drawn = part.draw_in_schemes_of(edge_class)) return *drawn;
    }
    return draw();
  }

  std::vector<Params> simpler(const Params& params) const override {
    const MoeCase start = MoeCase::from(params);
    for (const SupportedCases& part : parts_) {
      if (part.contains(start)) return part.simpler(start);
    }
    return {};
  }

  std::vector<std::string> edge_classes() const override {
    std::vector<std::string> names(edges_.size());
    std::ranges::transform(edges_, names.begin(), &MoeEdge::name);
    return names;
  }

  std::vector<std::string> classify(const Params& params) const override {
    const MoeCase moe_case = MoeCase::from(params);
    std::vector<std::string> names;
    for (const MoeEdge& edge : edges_) {
      if (edge.holds(moe_case)) names.push_back(edge.name);
    }
    return names;
  }

 private:
  std::vector<SupportedCases> parts_;
  std::vector<MoeEdge> edges_;
};

}  // namespace

std::unique_ptr<CaseSpace> declared_moe_cases(const std::vector<MoeSupport>& supports, Tier tier,
                                              const MoeFocus& focus) {
  std::vector<MoeEdge> edges =
      data_edges(focus.only_more_edges ? std::vector<MoeData>() : focus.data);
  std::vector<SupportedCases> parts;
  for (const MoeSupport& support : supports) {
    parts.emplace_back(support, tier, focus);
    using EdgesOf = decltype(focus.more_edges);
    for (const EdgesOf& edges_of :
         {EdgesOf(focus.every_edge ? declared_edges : nullptr), focus.more_edges,
          EdgesOf(focus.every_activation ? activation_edges : nullptr)}) {
      if (!edges_of) continue;
      for (MoeEdge& edge : edges_of(support)) {
        if (std::ranges::count(edges, edge.name, &MoeEdge::name) == 0)
          edges.push_back(std::move(edge));
      }
    }
  }
  return std::make_unique<MoeSpace>(std::move(parts), std::move(edges));
}

std::unique_ptr<CaseSpace> undeclared_moe_cases(const MoeSupport& support, Tier tier) {
  MoeSupport wider = support;
  wider.add_every_scheme();
  wider.dtypes = {DType::kF16, DType::kBF16};
  if (support.size_multiple % 2 == 0) wider.size_multiple /= 2;

  const auto outside = [support](const MoeCase& moe_case) {
    return support.unsupported(moe_case).has_value();
  };
  const auto undeclared = [&](const Scheme& scheme) {
    return support.unsupported(scheme).has_value();
  };
  const auto finer = [&](const Scheme& scheme) {
    return wider.size_unit(scheme) != support.size_unit(scheme);
  };
  const std::vector<Scheme> schemes = wider.schemes();
  if (std::ranges::is_permutation(wider.dtypes, support.dtypes) ||
      support.dtypes.size() > wider.dtypes.size()) {
    if (std::ranges::none_of(schemes, undeclared) && std::ranges::none_of(schemes, finer))
      return nullptr;
  }
  // Each reason to refuse is a class, or a feature of a declared layout would be lost among the
  // other layouts.
  std::vector<MoeEdge> edges;
  for (const Scheme& scheme : schemes) {
    const std::optional<std::string> reason = support.unsupported(scheme);
    if (!reason || std::ranges::count(edges, *reason, &MoeEdge::name) != 0) continue;
    edges.push_back(
        {*reason, [=](const MoeCase& c) { return support.unsupported(c.scheme) == reason; }});
  }
  // So is a hidden size that nothing but a test of sizes turns away, in each layout.
  for (const Scheme& scheme : support.schemes()) {
    const std::string name = scheme.layout + ", hidden off its multiple";
    if (!finer(scheme) || std::ranges::count(edges, name, &MoeEdge::name) != 0) continue;
    edges.push_back({name, [support, layout = scheme.layout](const MoeCase& c) {
                       const Index unit = support.size_unit(c.scheme);
                       return c.scheme.layout == layout && c.hidden % unit != 0 &&
                              c.rank_intermediate() % unit == 0;
                     }});
  }
  const SupportedCases cases(wider, tier, {.data = {MoeData::kDense}, .wanted = outside});
  return std::make_unique<MoeSpace>(std::vector{cases}, std::move(edges));
}

}  // namespace qc
