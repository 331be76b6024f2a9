// The language model's layers, as the names on disk lay them out.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "suites/tools/audit/model.hpp"
#include "suites/tools/audit/needs.hpp"

namespace qc::audit {

/// Only modules that have weights count. Its names are views of the Model's.
struct Layer {
  /// By their names within the layer, such as "mlp.experts.3.up_proj".
  std::vector<std::pair<std::string_view, const Module*>> modules;
  /// Each parent's children: "mlp" has "gate" and "experts". The layer itself is "".
  std::map<std::string_view, Names> blocks;

  /// Empty if there is no such block.
  const Names& children_of(std::string_view block) const;
};

struct LayerStack {
  /// Such as "model.layers". Empty if no name has a layer's number.
  std::string_view name;
  std::map<Index, Layer> layers;
  /// Other modules have layers too, and the config's number of layers does not tell which is meant.
  bool in_doubt = false;
  /// The language model's modules that are in no layer.
  std::vector<const Module*> outside;
};

LayerStack language_layers(const Model& model);

/// Nothing unless the whole segment is a number.
std::optional<Index> number_in(std::string_view segment);

}  // namespace qc::audit
