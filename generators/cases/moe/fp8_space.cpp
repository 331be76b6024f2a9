#include "generators/cases/moe/fp8_space.hpp"

#include <numeric>

#include <fmt/core.h>

#include "generators/cases/moe/fp8_case.hpp"
#include "generators/cases/linear/shuffles.hpp"
#include "generators/layouts/encoder.hpp"

namespace qc {
namespace {

using Axes = std::vector<ProductSpace::Axis>;
using Sizes = std::vector<Index>;
using Words = std::vector<std::string>;

/// Of the hidden size, and of a rank's intermediate size.
Index size_multiple(const QuantizedMoeSupport& support, const Scheme& scheme) {
  const Index shuffled = kShuffledByteMultiple * 8 / scheme.bits;
  return std::lcm(std::lcm(support.common.size_multiple, shuffled),
                  std::max<Index>(scheme.group_size, 1));
}

Sizes expert_counts(const QuantizedMoeSupport& support) {
  const auto [least_ep, most_ep] = std::ranges::minmax(support.ep);
  Sizes counts{least_ep, least_ep + 2, most_ep + 3};
  if (!support.even_ep) return counts;
  return rounded_up(counts, std::accumulate(support.ep.begin(), support.ep.end(), Index{1},
                                            std::lcm<Index, Index>));
}

void add_data_axes(QuantizedMoeFocus focus, Tier tier, Axes& axes) {
  const bool quick = tier == Tier::kQuick;
  if (focus == QuantizedMoeFocus::kProbes) {
    axes.emplace_back("tokens", quick ? Sizes{1, 24} : Sizes{1, 24, 200});
    axes.emplace_back("data", Words{"gate-probe", "up-probe", "down-probe"});
  } else if (focus == QuantizedMoeFocus::kDense) {
    axes.emplace_back("tokens", quick ? Sizes{1, 2, 9} : Sizes{1, 2, 9, 33});
    axes.emplace_back("data", Words{"dense", "readout"});
  } else {
    axes.emplace_back("tokens", Sizes{1});
    axes.emplace_back("data", Words{"dense"});
  }
}

void add_scheme(UnionSpace& space, const QuantizedMoeSupport& support, const Scheme& scheme,
                bool static_scales, Axes axes) {
  const ScaleUnit unit = scale_unit_of(scheme);
  const bool mx = unit == ScaleUnit::kMx;
  const Index multiple = size_multiple(support, scheme);
  const std::vector<DType>& declared_types = support.common.fp8_types;
  const std::vector<DType> fp8_types = mx ? std::vector{declared_types.front()} : declared_types;
  axes.insert(axes.end(), {{"hidden", rounded_up({32, 160, 288}, multiple)},
                           {"rank_intermediate", rounded_up({32, 96, 192}, multiple)},
                           {"experts", expert_counts(support)},
                           {"top_k", Sizes{1, 2, 3}},
                           {"tp", support.tp},
                           {"ep", support.ep},
                           {"fp8_type", fp8_types},
                           {"dtype", support.common.dtypes}});
  space.add_part({{"layout", scheme.layout},
                  {"scales", kScaleUnitNames(unit)},
                  {"static_scales", static_scales}},
                 std::move(axes), [](const Params& params) {
                   return std::max(params.size("top_k"), params.size("ep")) <=
                          params.size("experts");
                 });
  for (const DType type : fp8_types) {
    space.add_edge(
        fmt::format("{} by {}{} in {}", scheme.layout, mx ? "group" : kScaleUnitNames(unit),
                    static_scales ? " (static)" : "", mx ? "e2m1" : name_of(type)),
        [=](const Params& params) { return params.text("fp8_type") == name_of(type); });
  }
}

}  // namespace

std::optional<std::string> objection_to(const MoeCase& layer, const QuantizedMoeSupport& support) {
  if (std::ranges::count(support.common.dtypes, layer.dtype) == 0)
    return std::string(name_of(layer.dtype));
  const Index multiple = size_multiple(support, layer.scheme);
  if (layer.hidden % multiple != 0 || layer.rank_intermediate() % multiple != 0)
    return fmt::format("sizes that are not multiples of {}", multiple);
  return std::nullopt;
}

UnionSpace quantized_moe_cases(const QuantizedMoeSupport& support, QuantizedMoeFocus focus,
                               Tier tier) {
  Axes data_axes;
  add_data_axes(focus, tier, data_axes);
  UnionSpace space;
  for (const std::string& layout : support.layouts) {
    for (const Scheme& scheme : encoder_of(layout).schemes) {
      const bool by_tensor = scale_unit_of(scheme) == ScaleUnit::kTensor;
      // Where the config could say it either way, checkpoints by tensor are static.
      if (!by_tensor || layout == "fp8-tensor")
        add_scheme(space, support, scheme, false, data_axes);
      if (by_tensor && support.common.has("static-scales"))
        add_scheme(space, support, scheme, true, data_axes);
    }
  }
  return space;
}

}  // namespace qc
