// The language model's layers, as the names on disk lay them out, and the checks of what they must
// hold. A known architecture says what each layer has. Of any other, only what follows from the
// config's counts, and from what the layers do have, is asked.
#pragma once

#include <map>

#include "suites/tools/audit/model.hpp"
#include "suites/tools/audit/needs.hpp"

namespace qc::audit {

/// The modules of one layer that have weights. Its names are views of the Model's.
struct Layer {
  Index number = 0;
  /// Such as "model.layers.3".
  std::string name;
  /// By their names within the layer, such as "mlp.experts.3.up_proj".
  std::vector<std::pair<std::string_view, const Module*>> modules;
  /// Each parent's children: "mlp" has "gate" and "experts". The layer itself is "".
  std::map<std::string_view, Names> blocks;

  /// Empty if there is no such block.
  const Names& children_of(std::string_view block) const;
};

struct LayerSurvey {
  explicit LayerSurvey(const Model& surveyed);

  const Model& model;
  const ModelSpec& architecture;
  /// Such as "model.layers". Empty if no name has a layer's number.
  std::string_view stack;
  std::map<Index, Layer> layers;
  /// Other modules have layers too, and the config's number of layers does not tell which is meant.
  bool in_doubt = false;
  /// Another stack that has as many layers, and the same modules in its first.
  std::string_view twin;
  /// The language model's modules that are in no layer.
  std::vector<const Module*> outside;
  /// The architecture is known, and the layers have its names.
  bool is_usual = false;
  /// For each block, without its numbers, the children that it has in some layer or expert.
  std::map<std::string, Names> children_anywhere{{"", {}}};

  const Names& in_any_layer() const { return children_anywhere.at(""); }
  /// Whether the config counts this layer, and the checkpoint lacks it.
  bool lacks_layer(Index number) const;
  /// The cause of all that is missing where whole layers are. Files that were lost take with them
  /// a part of the layers beside the gap, and the ends of the model.
  static constexpr const char* kGapCause = "absent layers";
  /// Reports `name`, within the layer, as missing.
  void report_missing(const Layer& layer, std::string_view name, std::string message,
                      Findings& findings) const;
};

/// Attention, and what hybrid models put in its place.
const Words& mixer_names();
const Words& feed_forward_names();
bool is_feed_forward(std::string_view block);
std::string path_of(std::string_view parent, std::string_view child);
/// The end of a finding's message: "REASON, but the checkpoint has no weights for it."
std::string no_weights(std::string_view reason);

/// The base of the checks that look for what one layer lacks.
class LayerCheck {
 public:
  LayerCheck(const LayerSurvey& survey, const Layer& layer, Findings& findings)
      : survey_(survey), layer_(layer), findings_(findings) {}

 protected:
  void missing(std::string_view name, std::string_view reason) {
    survey_.report_missing(layer_, name, no_weights(reason), findings_);
  }

  const LayerSurvey& survey_;
  const ModelSpec& architecture_ = survey_.architecture;
  const Layer& layer_;
  Findings& findings_;
};

/// Prefixes and modules that no engine would map. False if they spoil the other checks.
bool check_names(const LayerSurvey& survey, Findings& findings);
/// The projections that the rest of each block of the layer needs.
void check_projections(const LayerSurvey& survey, const Layer& layer, Findings& findings);
/// The experts, the router and the shared expert. False if the layer has no MoE block, nor should.
bool check_experts(const LayerSurvey& survey, const Layer& layer, Findings& findings);
/// The scales of the key-value cache, if the config asks for them.
void check_cache_scales(const LayerSurvey& survey, Findings& findings);

}  // namespace qc::audit
