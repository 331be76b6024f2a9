#include "generators/cases/linear/space.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "generators/layouts/encoder.hpp"
#include "generators/space/random.hpp"

namespace qc {
namespace {

/// With fewer outputs than this, all of them could by chance be too small to judge.
constexpr Index kLeastOutputs = 16;
/// A class in which this many draws find no case counts as empty.
constexpr int kDrawsToFindAClass = 200;

struct Limits {
  Index size;
  Index tokens;
};
constexpr auto kLimitsByTier =
    std::to_array<Limits>({{320, 20}, {768, 70}, {1536, 140}, {2304, 300}});

template <class T>
std::vector<T> first_given(const std::vector<T>& narrowed, const std::vector<T>& otherwise) {
  return narrowed.empty() ? otherwise : narrowed;
}

template <class T>
bool admits(const std::vector<T>& options, const T& value) {
  return options.empty() || std::find(options.begin(), options.end(), value) != options.end();
}

bool admits(const std::vector<WantedSize>& options, Index size, Index unit) {
  return options.empty() || std::ranges::any_of(options, [&](WantedSize wanted) {
           return wanted.in_units_of(unit) == size;
         });
}

/// Each layout is as likely as the next, however many schemes it has. Those of one are adjacent.
const Scheme& pick_scheme(const std::vector<Scheme>& schemes,
                          const std::function<Index(Index)>& pick) {
  std::vector<Range> layouts;
  for (Index at = 0; at < std::ssize(schemes); ++at) {
    if (at == 0 || schemes[at].layout != schemes[at - 1].layout) layouts.push_back({at, 0});
    ++layouts.back().count;
  }
  const Range layout = layouts[pick(std::ssize(layouts))];
  return schemes[layout.first + pick(layout.count)];
}

}  // namespace

LinearSpace::LinearSpace(LinearSupport support, Tier tier, const LinearChoices& choices,
                         Filter wanted)
    : support_(std::move(support)), wanted_(std::move(wanted)) {
  const Limits limits = kLimitsByTier.at(static_cast<std::size_t>(tier));
  std::vector<Index> tokens(limits.tokens);
  std::iota(tokens.begin(), tokens.end(), 1);
  std::vector<WantedSize> sizes;
  for (Index size = kLeastOutputs; size <= limits.size; ++size) sizes.push_back({size});
  choices_ = {
      .schemes = choices.schemes.empty() ? support_.schemes() : choices.schemes,
      .dtypes = first_given(choices.dtypes, support_.dtypes),
      .modules = first_given(choices.modules, support_.modules),
      .tp = first_given(choices.tp, support_.tp),
      .bias = first_given(choices.bias, {false, support_.has(kBias)}),
      .data = first_given(choices.data, {LinearData::kDense}),
      .exponents = first_given(choices.exponents, {LinearExponents()}),
      .sweep = first_given(choices.sweep, {false}),
      .sequence = first_given(choices.sequence, {false}),
      .m = first_given(choices.m, tokens),
      .n = first_given(choices.n, sizes),
      .k = first_given(choices.k, sizes),
  };
}

void LinearSpace::add_edge(const std::string& name, const LinearChoices& narrowed,
                           const Filter& holds) {
  if (std::ranges::count(edges_, name, &Edge::id) != 0) return;
  const Edge edge{name, narrowed, holds};
  Random random(0);
  for (int attempt = 0; attempt < kDrawsToFindAClass; ++attempt) {
    if (try_to_draw(edge, [&](Index count) { return random.below(count); }))
      return edges_.push_back(edge);
  }
}

void LinearSpace::add_scheme_edges(
    const std::function<std::vector<std::string>(const Scheme&)>& names_of, LinearChoices besides) {
  std::vector<std::string> names;
  std::map<std::string, std::vector<Scheme>> schemes;
  for (const Scheme& scheme : choices_.schemes) {
    for (const std::string& name : names_of(scheme)) {
      if (!schemes.contains(name)) names.push_back(name);
      schemes[name].push_back(scheme);
    }
  }
  for (const std::string& name : names) {
    besides.schemes = schemes.at(name);
    add_edge(name, besides);
  }
}

std::optional<LinearCase> LinearSpace::try_to_draw(const Edge& edge, const Pick& pick) const {
  const auto options_of = [&](auto axis) -> const auto& {
    return ((edge.narrowed.*axis).empty() ? choices_ : edge.narrowed).*axis;
  };
  const auto any = [&]<class T>(std::vector<T> LinearChoices::* axis) -> T {
    const std::vector<T>& options = options_of(axis);
    return options[pick(std::ssize(options))];
  };
  LinearCase layer{.scheme = pick_scheme(options_of(&LinearChoices::schemes), pick),
                   .dtype = any(&LinearChoices::dtypes),
                   .m = any(&LinearChoices::m),
                   .bias = any(&LinearChoices::bias),
                   .module = any(&LinearChoices::modules),
                   .tp = any(&LinearChoices::tp),
                   .data = any(&LinearChoices::data),
                   .exponents = any(&LinearChoices::exponents),
                   .sweep = any(&LinearChoices::sweep),
                   .sequence = any(&LinearChoices::sequence)};
  if (encoder_of(layer.scheme.layout).is_unpacked()) layer.module = LinearModule::kNone;
  if (layer.module == LinearModule::kNone) layer.tp = 1;
  layer.n = any(&LinearChoices::n).in_units_of(support_.n_unit(layer));
  layer.k = any(&LinearChoices::k).in_units_of(support_.k_unit(layer));
  return contains(layer) && is_in(edge, layer) ? std::optional(layer) : std::nullopt;
}

Params LinearSpace::draw_in(const Edge& edge) const {
  return first_drawn([&]() -> std::optional<Params> {
    const auto layer = try_to_draw(edge, [](Index count) { return choose_between(0, count - 1); });
    return layer ? std::optional(layer->params()) : std::nullopt;
  });
}

Params LinearSpace::draw() const {
  return draw_in({});
}

Params LinearSpace::draw_towards(const std::string& edge_class) const {
  return draw_in(find_by_id(edges_, edge_class, "edge class"));
}

std::vector<Params> LinearSpace::simpler(const Params& params) const {
  const LinearCase start = LinearCase::from(params);
  std::vector<Params> candidates;
  const auto consider = [&]<class T>(T LinearCase::* field, const std::vector<T>& values) {
    for (const T& value : values) {
      if (value == start.*field) break;
      LinearCase candidate = start;
      candidate.*field = value;
      if (contains(candidate)) candidates.push_back(candidate.params());
    }
  };
  consider(&LinearCase::sweep, {false});
  consider(&LinearCase::sequence, {false});
  consider(&LinearCase::exponents,
           {{0, 0}, {start.exponents.input, 0}, {0, start.exponents.weights}});
  consider(&LinearCase::m, smaller_sizes(start.m, 1));
  consider(&LinearCase::tp, support_.tp);
  consider(&LinearCase::module, choices_.modules);
  consider(&LinearCase::bias, {false});
  consider(&LinearCase::n, smaller_sizes(start.n, kLeastOutputs, support_.n_unit(start)));
  consider(&LinearCase::k, smaller_sizes(start.k, kLeastOutputs, support_.k_unit(start)));
  consider(&LinearCase::data, choices_.data);
  consider(&LinearCase::dtype, choices_.dtypes);
  // Another layout is another kernel, whose failure would be another finding.
  std::vector<Scheme> schemes = choices_.schemes;
  std::erase_if(schemes,
                [&](const Scheme& scheme) { return scheme.layout != start.scheme.layout; });
  consider(&LinearCase::scheme, schemes);
  return candidates;
}

std::vector<std::string> LinearSpace::edge_classes() const {
  return ids_of(edges_);
}

std::vector<std::string> LinearSpace::classify(const Params& params) const {
  const LinearCase layer = LinearCase::from(params);
  std::vector<std::string> names;
  for (const Edge& edge : edges_) {
    if (is_in(edge, layer)) names.push_back(edge.id);
  }
  return names;
}

bool LinearSpace::contains(const LinearCase& layer) const {
  return layer.well_formed() && admits(choices_.modules, layer.module) &&
         !support_.unsupported(layer) && wanted_(layer);
}

bool LinearSpace::is_in(const Edge& edge, const LinearCase& layer) const {
  const LinearChoices& only = edge.narrowed;
  return admits(only.dtypes, layer.dtype) && admits(only.modules, layer.module) &&
         admits(only.tp, layer.tp) && admits(only.bias, layer.bias) &&
         admits(only.data, layer.data) && admits(only.exponents, layer.exponents) &&
         admits(only.sweep, layer.sweep) && admits(only.m, layer.m) &&
         admits(only.schemes, layer.scheme) && admits(only.n, layer.n, support_.n_unit(layer)) &&
         admits(only.k, layer.k, support_.k_unit(layer)) && (!edge.holds || edge.holds(layer));
}

}  // namespace qc
