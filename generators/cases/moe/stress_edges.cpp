#include "generators/cases/moe/stress_edges.hpp"

#include <algorithm>
#include <limits>
#include <memory>

#include <fmt/core.h>

#include "generators/layouts/encoder.hpp"
#include "generators/space/sizes.hpp"
#include "generators/weights/magnitudes.hpp"

namespace qc {
namespace {

constexpr Index kMostExperts = 1024;
constexpr WantedSize kLeastSize{32};

/// Makes classes, each from the change that puts a least case in it.
class Classes {
 public:
  using Change = std::function<void(MoeCase&)>;

  /// A case of more than `work` multiply-adds goes only with the schemes whose sizes can be least.
  explicit Classes(MoeSupport support, Index work = std::numeric_limits<Index>::max())
      : support_(std::make_shared<MoeSupport>(std::move(support))),
        schemes_(support_->schemes()),
        work_(work) {}

  using Filter = std::function<bool(const MoeCase&)>;

  /// Does nothing if no declared case that `admits` is in the class. `vary` is a further change, by
  /// chance.
  void add(
      const std::string& name, const Change& change, const Change& vary = [](MoeCase&) {},
      const Filter& admits = [](const MoeCase&) { return true; }) {
    const std::string full_name = support_->family == "moe" ? name : support_->family + ": " + name;
    if (std::ranges::count(edges_, full_name, &MoeEdge::name) != 0) return;
    std::vector<MoeCase> cases;
    for (const Scheme& scheme : schemes_) {
      for (const DType dtype : support_->dtypes) {
        MoeCase layer = least(scheme, dtype);
        change(layer);
        if (admits(layer) && layer.well_formed() && !support_->unsupported(layer))
          cases.push_back(layer);
      }
    }
    if (cases.empty()) return;
    const Index limit = std::max(work_, work_of(std::ranges::min(cases, {}, work_of)));
    std::erase_if(cases, [&](const MoeCase& layer) { return work_of(layer) > limit; });
    const auto holds = [change, admits](const MoeCase& layer) {
      MoeCase changed = layer;
      change(changed);
      return changed == layer && admits(layer);
    };
    edges_.push_back({full_name, holds, [cases, vary](MoeCase& layer) {
                        layer = choose_from(cases);
                        vary(layer);
                      }});
  }

  const std::vector<Scheme>& schemes() const { return schemes_; }
  /// The change that makes a size the nearest that is declared.
  Change resize(Index MoeCase::* size, WantedSize wanted) const {
    return [=, support = support_](MoeCase& layer) {
      const Index ranks = size == &MoeCase::intermediate ? layer.parallelism.tp : 1;
      layer.*size = wanted.in_units_of(support->size_unit(layer.scheme) * ranks);
    };
  }
  std::vector<MoeEdge> edges() const { return edges_; }

 private:
  /// Making a weight costs as much as several tokens do.
  static Index work_of(const MoeCase& layer) {
    return 3 * layer.hidden * layer.intermediate * (8 * layer.experts + layer.tokens * layer.top_k);
  }

  MoeCase least(const Scheme& scheme, DType dtype) const {
    const Parallelism ranks{std::ranges::min(support_->tp), std::ranges::min(support_->ep)};
    const Index size = kLeastSize.in_units_of(support_->size_unit(scheme));
    MoeCase layer{.scheme = scheme,
                  .dtype = dtype,
                  .experts = 2 * ranks.ep,
                  .hidden = size,
                  .intermediate = size * ranks.tp,
                  .tokens = 3,
                  .parallelism = ranks,
                  .sequence = true};
    layer.stacked = layer.is_gpt_oss();
    return layer;
  }

  std::shared_ptr<const MoeSupport> support_;
  std::vector<Scheme> schemes_;
  Index work_;
  std::vector<MoeEdge> edges_;
};

void route_to_every_expert(MoeCase& layer) {
  layer.routing = RoutingKind::kEveryExpert;
  layer.tokens = std::max(layer.tokens, ceil_div(layer.experts, layer.top_k) + 1);
}

/// If its bound is the usual one after all, a zero point that is subtracted after a long sum of
/// zeros would leave nothing to see.
void make_exact_if_possible(MoeCase& layer) {
  constexpr Index kLongestGroup = 1024;
  MoeCase exact = layer;
  exact.data = MoeData::kExact;
  const bool long_groups = layer.scheme.weights.group_size == 0 &&
                           std::max(layer.hidden, layer.intermediate) > kLongestGroup;
  if (exact.well_formed() && !long_groups) layer = exact;
}

/// More experts, choices and tokens, in a layer that stays small.
void vary_batch(MoeCase& layer) {
  layer.experts *= choose_between(1, 3);
  layer.top_k = choose_between(1, std::min<Index>(layer.experts, 3));
  layer.tokens = choose_from<Index>({5, 20, 70});
  layer.hidden *= choose_between(1, std::max<Index>(128 / layer.hidden, 1));
  layer.intermediate *= choose_between(1, std::max<Index>(128 / layer.intermediate, 1));
}

}  // namespace

std::vector<MoeEdge> exact_edges(const MoeSupport& support) {
  Classes classes(support);
  const auto add = [&](const std::string& name, const Classes::Filter& admits) {
    const auto vary = [](MoeCase& layer) {
      vary_batch(layer);
      route_to_every_expert(layer);
    };
    classes.add(name, [](MoeCase& layer) { layer.data = MoeData::kExact; }, vary, admits);
  };
  for (const Scheme& scheme : classes.schemes()) {
    add(scheme.layout,
        [layout = scheme.layout](const MoeCase& layer) { return layer.scheme.layout == layout; });
    add(activations_name(scheme.activations) + " activations",
        [format = scheme.activations](const MoeCase& layer) {
          return layer.scheme.activations == format;
        });
  }
  for (const DType dtype : support.dtypes)
    add(std::string(name_of(dtype)),
        [dtype](const MoeCase& layer) { return layer.dtype == dtype; });
  return classes.edges();
}

std::vector<MoeEdge> large_size_edges(const MoeSupport& support, Tier tier, bool every_size,
                                      const Numerics& numerics) {
  Classes classes(support, Index{1} << (24 + 3 * static_cast<int>(tier)));
  const auto sizes = [&](Index lowest, Index highest) {
    return every_size ? around_powers_of_two(lowest, highest)
                      : std::vector<WantedSize>{{highest / 8 + 1}};
  };
  const auto add_exact = [&](const std::string& name, const Classes::Change& change) {
    // An inexact accumulator keeps the usual bound, which on exact data would hide most faults.
    classes.add(name, change, [exact = !numerics.truncating_accumulator](MoeCase& layer) {
      if (exact) make_exact_if_possible(layer);
    });
  };
  // Exact data shows any wrong index. Dense data adds what a path rounds, and meets every input.
  const auto add = [&](const std::string& name, const WantedSize& size,
                       const Classes::Change& change) {
    add_exact(name + " " + size.name(), change);
    const bool past_a_power_of_four =
        (size.size - 1) % 3 == 1 && size.size % 2 != 0 && !size.or_less;
    if (!every_size || size.or_less || size.size % 2 == 0 || past_a_power_of_four) return;
    classes.add(name + " " + size.name() + ", dense", [change](MoeCase& layer) {
      change(layer);
      layer.data = MoeData::kDense;
    });
  };
  for (const WantedSize& size : sizes(512, kLargestWidth)) {
    add("hidden", size, classes.resize(&MoeCase::hidden, size));
    add("intermediate", size, classes.resize(&MoeCase::intermediate, size));
  }
  for (const WantedSize& size : sizes(16, kMostTokens))
    add("tokens", size, [size](MoeCase& layer) {
      layer.tokens = size.size;
      // With several choices, a slot's number is not its token's.
      layer.top_k = size.size % 2 == 0 ? 1 : 2;
      layer.experts = 3 * layer.parallelism.ep;
    });
  for (const WantedSize& size : sizes(8, kMostExperts)) {
    if (size.size > kMostExperts) continue;
    add("experts", size, [size](MoeCase& layer) {
      layer.experts = size.in_units_of(layer.parallelism.ep);
      layer.top_k = 2;
      route_to_every_expert(layer);
    });
  }
  for (const WantedSize& size : sizes(4, kMostExactChoices)) {
    if (size.size > kMostExactChoices) continue;
    add("top_k", size, [size](MoeCase& layer) {
      layer.top_k = size.size;
      layer.experts = WantedSize{size.size + 3}.in_units_of(layer.parallelism.ep);
    });
  }
  if (!every_size) return classes.edges();
  const auto with = [](Index tokens, Index experts, Index top_k, RoutingKind routing) {
    return [=](MoeCase& layer) {
      layer.tokens = tokens;
      layer.experts = WantedSize{experts}.in_units_of(layer.parallelism.ep);
      layer.top_k = top_k;
      layer.routing = routing;
    };
  };
  add_exact("every token on one expert", with(kMostTokens / 2, 4, 1, RoutingKind::kSameExperts));
  add_exact("every token on a few of many experts", with(300, 64, 2, RoutingKind::kSameExperts));
  add_exact("many experts with no token", with(5, 256, 8, RoutingKind::kSomeEmpty));
  add_exact("more slots than 16 bits count", with(kMostTokens, 12, 8, RoutingKind::kRandom));
  // The kernels for many tokens split their work in other ways.
  for (const auto& [name, size] :
       {std::pair("hidden", &MoeCase::hidden), std::pair("intermediate", &MoeCase::intermediate)}) {
    for (const Index tokens : {33, 130}) {
      add_exact(
          fmt::format("{} tokens, and a large {}", tokens, name),
          [tokens, resize = classes.resize(size, {tokens < 64 ? 4097 : 2049})](MoeCase& layer) {
            resize(layer);
            layer.tokens = tokens;
          });
    }
  }
  return classes.edges();
}

std::vector<MoeEdge> magnitude_edges(const MoeSupport& support) {
  Classes classes(support);
  for (const DType dtype : support.dtypes) {
    const auto add = [&](const std::string& name, const Classes::Change& change,
                         bool takes_float_codes = true) {
      classes.add(
          fmt::format("{} in {}", name, name_of(dtype)), change, vary_batch,
          [=](const MoeCase& layer) {
            const Element codes = layer.scheme.weights.element;
            return layer.dtype == dtype &&
                   (takes_float_codes || codes == Element::kInteger || codes == Element::kFloat);
          });
    };
    const auto times = [](MoeExponents exponents) {
      return [=](MoeCase& layer) { layer.exponents = exponents; };
    };
    add("outliers", [](MoeCase& layer) { layer.data = MoeData::kOutliers; });
    add("wide router weights", [](MoeCase& layer) { layer.routing = RoutingKind::kWideWeights; });
    // In float16 their product must stay finite.
    const Index thousands = dtype == DType::kF16 ? 9 : 11;
    add("large gates", times({.gate = thousands}));
    add("large up values", times({.up = thousands}));
    add("gates and up values beyond 10", times({.input = 3}));
    add("negative scales", [](MoeCase& layer) { layer.data = MoeData::kSignedScales; });
    if (dtype == DType::kF16) {
      add("subnormal scales", times({-kSubnormalExponent, kSubnormalExponent, kSubnormalExponent}));
      continue;
    }
    add("activations above float16", times({.input = 10}));
    add("activations below float16", times({.input = -15}));
    add("tokens and gates above float16", times({.input = 18}));
    add("scales below float16", times({20, -20, -20}));
    // Kernels fold the bias of a float code's exponent into its scale, and no real one is so large.
    add("scales above float16", times({-26, 25, 25}), false);
  }
  return classes.edges();
}

}  // namespace qc
