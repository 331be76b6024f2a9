#include "generators/cases/moe/fp8_space.hpp"

#include <numeric>

#include <fmt/core.h>

#include "generators/cases/quantize/quant_case.hpp"
#include "generators/layouts/encoder.hpp"

namespace qc {
namespace {

using Axes = std::vector<ProductSpace::Axis>;
using Sizes = std::vector<Index>;
using Words = std::vector<std::string>;

Sizes expert_counts(const MoeSupport& support) {
  const auto [least_ep, most_ep] = std::ranges::minmax(support.ep);
  Sizes counts{least_ep, least_ep + 2, most_ep + 3};
  if (support.uneven_ep) return counts;
  return rounded_up(counts, std::accumulate(support.ep.begin(), support.ep.end(), Index{1},
                                            std::lcm<Index, Index>));
}

void add_data_axes(Fp8LayerFocus focus, Tier tier, Axes& axes) {
  const bool quick = tier == Tier::kQuick;
  if (focus == Fp8LayerFocus::kProbes) {
    axes.emplace_back("tokens", quick ? Sizes{1, 24} : Sizes{1, 24, 200});
    axes.emplace_back("data", Words{"gate-probe", "up-probe", "down-probe"});
  } else if (focus == Fp8LayerFocus::kDense) {
    axes.emplace_back("tokens", quick ? Sizes{1, 2, 9} : Sizes{1, 2, 9, 33});
    axes.emplace_back("data", Words{"dense", "readout"});
  } else {
    axes.emplace_back("tokens", Sizes{1});
    axes.emplace_back("data", Words{"dense"});
  }
}

void add_scheme(UnionSpace& space, const MoeSupport& support, const Scheme& scheme,
                std::vector<DType> fp8_types, Axes axes) {
  const std::string unit = unit_of_scales(scheme.weights);
  const bool mx = scheme.weights == kMxFp4;
  const bool static_scales = scheme.has_static_activations();
  const Index multiple = support.size_unit(scheme);
  if (mx) fp8_types.resize(1);
  axes.insert(axes.end(), {{"hidden", rounded_up({32, 160, 288}, multiple)},
                           {"rank_intermediate", rounded_up({32, 96, 192}, multiple)},
                           {"experts", expert_counts(support)},
                           {"top_k", Sizes{1, 2, 3}},
                           {"tp", support.tp},
                           {"ep", support.ep},
                           {"fp8_type", fp8_types},
                           {"dtype", support.dtypes}});
  space.add_part({{"layout", scheme.layout}, {"scales", unit}, {"static_scales", static_scales}},
                 std::move(axes), [](const Params& params) {
                   return std::max(params.size("top_k"), params.size("ep")) <=
                          params.size("experts");
                 });
  for (const DType type : fp8_types) {
    space.add_edge(fmt::format("{} by {}{} in {}", scheme.layout, mx ? "group" : unit,
                               static_scales ? " (static)" : "", mx ? "e2m1" : name_of(type)),
                   [=](const Params& params) { return params.text("fp8_type") == name_of(type); });
  }
}

}  // namespace

std::string unit_of_scales(const Quantization& weights) {
  if (weights.element == Element::kE2m1) return "mx";
  if (weights.group_size != 0) return "block";
  return weights.by_tensor() ? "tensor" : "channel";
}

Scheme running_as(Scheme scheme, DType fp8_type) {
  if (scheme.weights.element == Element::kE4m3)
    scheme.activations->element = kElementNames.parse(name_of(fp8_type));
  return scheme;
}

MoeCase fp8_layer_case(const Params& params) {
  const std::vector<Scheme>& schemes = encoder_of(params.text("layout")).schemes;
  const auto found = std::ranges::find(schemes, params.text("scales"), [](const Scheme& each) {
    return unit_of_scales(each.weights);
  });
  if (found == schemes.end()) {
    throw InputError(fmt::format("{} has no {} scales with quantized activations",
                                 params.text("layout"), params.text("scales")));
  }
  MoeCase layer{.scheme = *found};
  layer.scheme.activations = params.flag("static_scales") ? static_activations(found->weights)
                                                          : usual_activations(found->weights);
  layer.scheme = running_as(layer.scheme, fp8_type_named(params.text("fp8_type")));
  Params fields = layer.params().set_all(params);
  layer = MoeCase::from(
      fields.set("intermediate", params.size("rank_intermediate") * params.size("tp")));
  const Index unit = MoeSupport().size_unit(layer.scheme);
  if (layer.hidden % unit != 0 || layer.rank_intermediate() % unit != 0)
    throw InputError("no such layer is generated: " + to_string(params));
  return layer;
}

UnionSpace fp8_layer_cases(const MoeSupport& support, const std::vector<DType>& fp8_types,
                           Fp8LayerFocus focus, Tier tier) {
  Axes data_axes;
  add_data_axes(focus, tier, data_axes);
  UnionSpace space;
  const std::vector<Scheme> schemes = support.schemes();
  for (const std::string& layout : support.layouts) {
    for (const Scheme& scheme : schemes) {
      // The type of FP8 is an axis of the part.
      if (scheme.layout == layout && scheme == running_as(scheme, fp8_types.front()))
        add_scheme(space, support, scheme, fp8_types, data_axes);
    }
  }
  return space;
}

}  // namespace qc
