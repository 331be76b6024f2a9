#include "generators/cases/moe/edges.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "generators/layouts/encoder.hpp"

namespace qc {
namespace {

using Edges = std::vector<MoeEdge>;

void add_once(Edges& edges, MoeEdge edge) {
  if (std::ranges::count(edges, edge.name, &MoeEdge::name) == 0) edges.push_back(std::move(edge));
}

/// What a rank takes of zero points, scales and group maps differs from feature to feature.
void add_split_feature_edges(const MoeSupport& support, Edges& edges) {
  if (std::ranges::max(support.tp) == 1) return;
  for (const Scheme& scheme : support.schemes()) {
    for (const std::string& feature : features_of(scheme)) {
      add_once(edges, {feature + " under TP", [=](const MoeCase& c) {
                         return c.parallelism.tp > 1 &&
                                std::ranges::count(features_of(c.scheme), feature) != 0;
                       }});
    }
  }
}

void add_scheme_edges(const MoeSupport& support, Edges& edges) {
  for (const Scheme& scheme : support.schemes()) {
    for (const std::string& name : classes_of(scheme)) {
      add_once(edges, {name, [=](const MoeCase& c) {
                         return std::ranges::count(classes_of(c.scheme), name) != 0;
                       }});
    }
    if (support.takes_stacked() &&
        encoder_of(scheme.layout).expert_storage == ExpertStorage::kEither) {
      add_once(edges, {scheme.layout + " stacked", [layout = scheme.layout](const MoeCase& c) {
                         return c.stacked && c.scheme.layout == layout;
                       }});
    }
  }
}

/// `can_be_ragged`: some declared size is not a multiple of the tile.
void add_tile_edges(std::string_view size_name, Index (*size_of)(const MoeCase&),
                    std::string_view tile_name, Index tile, bool can_be_ragged, Edges& edges) {
  edges.push_back({fmt::format("{} on {}", size_name, tile_name),
                   [=](const MoeCase& c) { return size_of(c) % tile == 0; }});
  if (!can_be_ragged) return;
  edges.push_back({fmt::format("{} past {}", size_name, tile_name),
                   [=](const MoeCase& c) { return size_of(c) > tile && size_of(c) % tile != 0; }});
}

void add_size_edges(const MoeSupport& support, Edges& edges) {
  edges.push_back({"one token", [](const MoeCase& c) { return c.tokens == 1; }});
  // In a square matrix, a missing transpose changes no size.
  edges.push_back(
      {"square w13", [](const MoeCase& c) { return c.hidden == 2 * c.rank_intermediate(); }});
  edges.push_back(
      {"square w2", [](const MoeCase& c) { return c.hidden == c.rank_intermediate(); }});

  if (support.tile_m != 0) {
    add_tile_edges(
        "tokens", [](const MoeCase& c) { return c.tokens; }, "tile_m", support.tile_m,
        support.tile_m > 1, edges);
  }
  for (const auto& [name, size] :
       {std::pair("tile_n", support.tile_n), std::pair("tile_k", support.tile_k)}) {
    const Index tile = size;
    if (tile == 0) continue;
    const bool ragged = std::ranges::any_of(support.schemes(), [&](const Scheme& scheme) {
      return support.size_unit(scheme) % tile != 0;
    });
    add_tile_edges("hidden", [](const MoeCase& c) { return c.hidden; }, name, tile, ragged, edges);
    add_tile_edges(
        "intermediate", [](const MoeCase& c) { return c.rank_intermediate(); }, name, tile, ragged,
        edges);
  }
}

}  // namespace

std::vector<MoeEdge> data_edges(const std::vector<MoeData>& kinds) {
  Edges edges;
  for (const MoeData kind : kinds) {
    edges.push_back(
        {kMoeDataNames(kind) + " data", [=](const MoeCase& c) { return c.data == kind; }});
  }
  return edges;
}

std::vector<MoeEdge> declared_edges(const MoeSupport& support) {
  Edges edges;
  add_scheme_edges(support, edges);
  for (const DType dtype : support.dtypes) {
    edges.push_back(
        {std::string(name_of(dtype)), [=](const MoeCase& c) { return c.dtype == dtype; }});
  }
  for (const Index tp : support.tp) {
    edges.push_back(
        {fmt::format("TP {}", tp), [=](const MoeCase& c) { return c.parallelism.tp == tp; }});
  }
  for (const Index ep : support.ep) {
    edges.push_back(
        {fmt::format("EP {}", ep), [=](const MoeCase& c) { return c.parallelism.ep == ep; }});
  }
  add_split_feature_edges(support, edges);
  add_size_edges(support, edges);
  edges.push_back(
      {"empty experts", [](const MoeCase& c) { return c.routing == RoutingKind::kSomeEmpty; }});
  edges.push_back({"every token on one expert", [](const MoeCase& c) {
                     return c.routing == RoutingKind::kSameExperts && c.top_k == 1 &&
                            c.experts > 1 && c.tokens > 1;
                   }});
  edges.push_back({"every expert chosen",
                   [](const MoeCase& c) { return c.top_k == c.experts && c.top_k > 1; }});
  edges.push_back({"several files", [](const MoeCase& c) { return c.files > 1; }});
  return edges;
}

std::vector<MoeEdge> activation_edges(const MoeSupport& support) {
  Edges edges;
  for (const Scheme& scheme : support.schemes()) {
    if (!scheme.activations) continue;
    const Element element = scheme.activations->element;
    add_once(edges, {kElementNames(element) + " activations", [=](const MoeCase& c) {
                       return c.scheme.activations && c.scheme.activations->element == element;
                     }});
  }
  return edges;
}

std::vector<MoeEdge> layout_edges(const MoeSupport& support) {
  const auto name_of = [](const Scheme& scheme) {
    return scheme.layout + (scheme.act_order ? " act-order" : "");
  };
  Edges edges;
  for (const Scheme& scheme : support.schemes()) {
    const std::string name = name_of(scheme);
    add_once(edges, {name, [=](const MoeCase& c) { return name_of(c.scheme) == name; }});
  }
  return edges;
}

std::vector<MoeEdge> sharding_edges(const MoeSupport& support) {
  Edges edges;
  if (std::ranges::max(support.tp) > 1)
    edges.push_back({"TP", [](const MoeCase& c) { return c.parallelism.tp > 1; }});
  if (std::ranges::max(support.ep) > 1) {
    edges.push_back(
        {"EP with many tokens for each expert", [uneven = support.uneven_ep](const MoeCase& c) {
           return c.parallelism.ep > 1 && (c.experts % c.parallelism.ep != 0) == uneven &&
                  c.routing == RoutingKind::kRandom && c.tokens * c.top_k >= 4 * c.experts;
         }});
  }
  return edges;
}

std::vector<MoeEdge> extra_edges(const MoeSupport& support) {
  // Engines have one path for float experts and another for quantized ones, and a loader for each
  // layout.
  const auto name_of = [](MoeExtra extra, const Scheme& scheme) {
    using enum MoeExtra;
    std::string name = kMoeExtraNames(extra);
    if (scheme.activations && !extras_of(activation_of(extra)).empty()) name += ", quantized";
    if (!scheme.quantized() && !extras_of(activation_of(extra)).empty()) name += ", float";
    if (extra == kStaticActOrder || extra == kPartialGroup || extra == kSeparateGateUp ||
        extra == kZeroPointsAllZero)
      name += " in " + scheme.layout;
    return name;
  };
  Edges edges;
  for (const MoeExtra extra : moe_extras()) {
    for (const Scheme& scheme : support.schemes_with(extra)) {
      const std::string name = name_of(extra, scheme);
      add_once(edges, {name, [=](const MoeCase& c) { return name_of(c.extra, c.scheme) == name; }});
    }
  }
  return edges;
}

}  // namespace qc
