// Tools keep the scales of the key-value cache on the attention module, or on its projections.

#include <fmt/core.h>

#include "suites/tools/audit/layer_survey.hpp"

namespace qc::audit {
namespace {

struct CacheScales {
  /// A `kv_scale` serves both.
  bool keys = false;
  bool values = false;
};

/// The cache scales of each layer that has any, by the layer's name.
std::map<std::string_view, CacheScales> stored_scales(const LayerSurvey& survey) {
  std::map<std::string_view, CacheScales> found;
  for (const Module& module : survey.model.modules) {
    const std::string_view name = module.name();
    if (!name.starts_with(survey.stack)) continue;
    const std::string_view last = last_segment(name);
    for (const StoredTensor& tensor : module.stored.tensors) {
      const auto is_scale_of = [&](char letter) {
        return (tensor.ending.size() == 8 && tensor.ending[1] == letter &&
                tensor.ending.ends_with("_scale")) ||
               (tensor.ending == ".output_scale" && last == fmt::format("{}_proj", letter)) ||
               (last.ends_with("_fake_quantizer") && mentions(last.substr(0, 2), {&letter, 1})) ||
               tensor.ending == ".kv_scale";
      };
      const CacheScales own{is_scale_of('k'), is_scale_of('v')};
      if (!own.keys && !own.values) continue;
      CacheScales& scales = found[name.substr(0, name.find('.', survey.stack.size() + 1))];
      scales = {scales.keys || own.keys, scales.values || own.values};
    }
  }
  return found;
}

/// The module that gives the layer's keys. Null if it has no cache of its own.
const Module* keys_of(const LayerSurvey& survey, const Layer& layer) {
  const std::vector<LayerPlan>& plans = survey.model.plan.layers;
  if (layer.number >= std::ssize(plans) || !plans[layer.number].has(Block::kAttention))
    return nullptr;
  static const Names projections{"k_proj", "qkv_proj", "kv_a_proj_with_mqa"};
  for (const auto& [name, module] : layer.modules) {
    if (projections.contains(usual_name(last_segment(name))) &&
        module->place.split != Split::kUnknown && !mentions(parent_of(name), "."))
      return module;
  }
  return nullptr;
}

}  // namespace

void check_cache_scales(const LayerSurvey& survey, Findings& findings) {
  const ModuleSelection& selection = survey.model.selection;
  if (selection.cache_key.empty()) return;
  const std::map<std::string_view, CacheScales> stored = stored_scales(survey);
  for (const auto& [number, layer] : survey.layers) {
    const Module* keys = keys_of(survey, layer);
    if (keys == nullptr) continue;
    const CacheScales has = stored.contains(layer.name) ? stored.at(layer.name) : CacheScales();
    // Latent attention caches one tensor, and so does a layer that takes its keys for values.
    const std::string_view block = last_segment(parent_of(keys->name()));
    const bool has_values = has_any(layer.children_of(block), {"v_proj", "wv", "qkv_proj"});
    if (has.keys && (has.values || !has_values)) continue;

    const std::string_view absent = has.keys     ? "v_scale"
                                    : has.values ? "k_scale"
                                                 : "k_scale and no v_scale";
    // A tool may leave out both where it leaves attention float, or everywhere to mean 1.
    const bool is_certain =
        has.keys || has.values ||
        (keys->decision.quantizes() && (selection.stores_cache_scales || !stored.empty()));
    findings.add({.severity = is_certain ? Severity::kError : Severity::kWarning,
                  .check = "missing-tensor",
                  .module = std::string(parent_of(keys->name())),
                  .message = fmt::format(
                      "It has no {}, but the config's {} asks for stored scales. "
                      "Engines then refuse the model, or take a scale that was not calibrated.",
                      absent, selection.cache_key),
                  .cause = std::string(absent)});
  }
}

}  // namespace qc::audit
