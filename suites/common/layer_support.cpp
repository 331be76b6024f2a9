#include "suites/common/layer_support.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "suites/common/fp8_support.hpp"

namespace qc {
namespace {

/// The keys that both families have. `scope` is the family, or narrows it to its layers.
MoeSupport layers_of(const Declaration& declaration, const std::string& family,
                     const std::string& scope) {
  // The one-call form has no ranks.
  const auto ranks = [&](const char* key) {
    return loads_checkpoints(declaration, family) ? declaration.integers(family + key)
                                                  : std::vector<Index>{1};
  };
  MoeSupport support;
  support.family = family;
  support.dtypes = declaration.dtypes(scope);
  support.tp = ranks(".tp");
  support.ep = ranks(".ep");
  support.size_multiple = declaration.integer(scope + ".size_multiple");
  support.uneven_ep = declaration.words(family + ".ep_split").front() == "any";
  return support;
}

}  // namespace

MoeSupport moe_support(const Declaration& declaration) {
  MoeSupport support = layers_of(declaration, "moe", "moe");
  read_schemes(declaration, "moe", support);
  if (declaration.has("fp8.layouts") && !declaration.has("moe.layouts")) support.layouts.clear();
  if (loads_checkpoints(declaration, "moe"))
    std::erase_if(support.layouts,
                  [](const std::string& id) { return encoder_of(id).is_unpacked(); });
  support.tile_m = declaration.integer("moe.tile_m");
  support.tile_n = declaration.integer("moe.tile_n");
  support.tile_k = declaration.integer("moe.tile_k");
  support.tp_with_ep = declaration.words("moe.tp_with_ep").front() == "yes";
  return support;
}

MoeSupport fp8_layer_support(const Declaration& declaration) {
  MoeSupport support = layers_of(declaration, "fp8", "fp8.moe");
  // Each of these layouts is taken in all its schemes.
  support.features = declaration.words("fp8.moe.features");
  support.add_every_scheme();
  support.layouts = declaration.words("fp8.layouts");
  support.only_usual_activations = true;
  const std::vector<DType> types = declared_fp8_types(declaration, "fp8.moe");
  support.activations.clear();
  for (const auto& [id, summary, format] : activation_formats()) {
    if (!format || (format->is_static && !support.has(kStaticScales))) continue;
    const std::optional<DType> type = dtype_named(kElementNames(format->element));
    if (!type || std::ranges::count(types, *type) != 0) support.activations.push_back(id);
  }
  return support;
}

MoeSupport support_of(const Scheme& scheme, const Declaration& declaration) {
  MoeSupport support = moe_support(declaration);
  const bool in_fp8_layouts =
      std::ranges::count(declaration.words("fp8.layouts"), scheme.layout) != 0;
  if (has_usual_activations(scheme) && (in_fp8_layouts || support.unsupported(scheme)))
    return fp8_layer_support(declaration);
  return support;
}

bool loads_checkpoints(const Declaration& declaration, std::string_view family) {
  return declaration.offers("moe.load") &&
         declaration.words(fmt::format("{}.layer_form", family)).front() == "load";
}

void require_whole_path(const Declaration& declaration, std::string_view family) {
  if (loads_checkpoints(declaration, family)) return declaration.require({"moe.forward"});
  if (declaration.offers("moe.experts")) return;
  if (declaration.offers("moe.load") || declaration.withdrawn().contains("moe.experts"))
    declaration.require({"moe.experts"});
  if (declaration.withdrawn().contains("moe.load")) declaration.require({"moe.load"});
  throw Skip("neither moe.experts nor moe.load is offered");
}

void require_extra(const MoeSupport& support, MoeExtra extra) {
  if (!support.takes(extra))
    throw Skip("the feature " + kMoeExtraNames(extra) + " is not declared");
}

}  // namespace qc
