// Names that no engine would map. A loader stops at such a tensor, or passes over it and leaves the
// module that it was meant for uninitialized.

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "references/base/text.hpp"
#include "suites/tools/audit/layer_survey.hpp"

namespace qc::audit {
namespace {

constexpr std::string_view kCheck = "unknown-name";
constexpr std::string_view kExtraPrefix = "a prefix that was added once too often";

/// What a wrapper or a tool leaves in a name, and what it is.
constexpr auto kLeftovers = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"_orig_mod.", "torch.compile's wrapper"},
    {"_fsdp_wrapped_module.", "FSDP's wrapper"},
    {"_checkpoint_wrapped_module.", "the wrapper for activation checkpointing"},
    {"base_model.model.", "PEFT's wrapper"},
    {".base_layer", "an adapter that was not merged"},
    {".lora_A.default", "an adapter that was not merged"},
    {".lora_B.default", "an adapter that was not merged"},
    {"_observer", "an observer of calibration"},
    {"language_model.language_model.", kExtraPrefix},
    {"model.model.model.", kExtraPrefix},
    {"language_model.visual.", kExtraPrefix},
    {"language_model.vision_tower.", kExtraPrefix},
});

/// Reports what wrappers and tools have left in names. False if the names of layers have any.
bool check_leftovers(const Model& model, Findings& findings) {
  bool spoils_layers = false;
  for (const Module& module : model.modules) {
    const std::string& name = module.name();
    const auto* found = std::ranges::find_if(
        kLeftovers, [&](const auto& leftover) { return mentions(name, leftover.first); });
    if (found == kLeftovers.end()) continue;
    findings.error(
        kCheck, name,
        fmt::format(
            "Its name has {}, from {}, and no engine maps that. Save the model again without it.",
            compact(std::string(found->first)), found->second),
        std::string(found->second));
    spoils_layers =
        spoils_layers || (module.place.region == Region::kText && module.weights() != nullptr);
  }
  return !spoils_layers;
}

/// An engine builds an excluded module without scales, so it has no place for any.
void check_stray_scales(const Model& model, Findings& findings) {
  for (const Module& module : model.modules) {
    if (module.storage != Storage::kFloat || module.decision.excluded_by == nullptr ||
        module.place.region != Region::kText)
      continue;
    for (const char* suffix :
         {"weight_scale", "weight_scale_inv", "weight_scale_2", "input_scale"}) {
      if (module.stored.find(suffix) == nullptr) continue;
      findings.error(
          kCheck, module.name(),
          fmt::format("It is float, and {} excludes it, so engines have no place for its {}.",
                      module.decision.excluded_by->cited(), suffix),
          "scales");
      break;
    }
  }
}

/// What transformers puts before "layers", alone or within a multimodal model.
bool is_usual_prefix(std::string_view prefix, bool is_multimodal) {
  if (prefix.empty() ||
      lists("model language_model model.language_model language_model.model", prefix))
    return true;
  // Each multimodal architecture has its own, but none starts as DistributedDataParallel does.
  return is_multimodal && !prefix.starts_with("module.");
}

bool check_prefix(const LayerSurvey& survey, Findings& findings) {
  const Model& model = survey.model;
  // A prefix such as "vision_model." makes a tower of all that lies below it.
  const auto wrapped = std::ranges::find_if(model.modules, [](const Module& module) {
    return module.place.region == Region::kTower && mentions(module.name(), ".language_model.");
  });
  if (survey.layers.empty() && wrapped != model.modules.end()) {
    const std::string& name = wrapped->name();
    findings.error(kCheck, name,
                   fmt::format("The language model lies under {}, which is a tower's prefix, and "
                               "no engine looks for it there.",
                               compact(name.substr(0, name.find("language_model.")))));
    return false;
  }
  // With code of its own, a model may be wrapped in any way.
  if (!survey.is_usual || model.root["auto_map"].present()) return true;
  if (!is_usual_prefix(parent_of(survey.stack), survey.architecture.is_multimodal())) {
    findings.error(kCheck, std::string(survey.stack),
                   fmt::format("Engines look for the layers of {} under \"model.layers\".",
                               survey.architecture.id()));
  } else if (!survey.twin.empty() && is_usual_prefix(parent_of(survey.twin), false)) {
    findings.error(kCheck, std::string(survey.twin),
                   fmt::format("The layers are stored twice, here and under {}, and engines map "
                               "both to the same modules.",
                               survey.stack));
  }
  return true;
}

void check_extra_layers(const LayerSurvey& survey, Findings& findings) {
  const Index count = survey.architecture.layers();
  for (const auto& [number, layer] : survey.layers) {
    if (count == 0 || number < count) continue;
    // Not every config counts its draft layers.
    const bool is_draft = has_any(layer.children_of(""), {"eh_proj", "enorm", "hnorm"});
    findings.add(
        {.severity = survey.is_usual && !is_draft ? Severity::kError : Severity::kWarning,
         .check = kCheck,
         .module = layer.name,
         .message = fmt::format("The config has {}, so engines have no place for this one.",
                                counted(count, "layer")),
         .cause = "layers"});
  }
}

void check_embedding(const LayerSurvey& survey, Findings& findings) {
  const std::string_view prefix = parent_of(survey.stack);
  const bool is_backbone = last_segment(prefix) == "backbone" && !survey.architecture.id().empty();
  if (!survey.is_usual && !is_backbone) return;
  const std::string usual = path_of(prefix, is_backbone ? "embeddings" : "embed_tokens");
  const Module* other = nullptr;
  for (const Module* module : survey.outside) {
    if (module->name() == usual || last_segment(module->name()) == "embed_tokens") return;
    if (module->place.role == Role::kEmbedding) other = module;
  }
  if (other != nullptr)
    findings.error(kCheck, other->name(),
                   fmt::format("Engines look for the embedding under {}.", compact(usual)));
}

}  // namespace

bool check_names(const LayerSurvey& survey, Findings& findings) {
  if (!check_leftovers(survey.model, findings) || !check_prefix(survey, findings)) return false;
  if (!survey.in_doubt) check_extra_layers(survey, findings);
  check_embedding(survey, findings);
  check_stray_scales(survey.model, findings);
  return true;
}

}  // namespace qc::audit
