#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "suites/tools/audit/checks.hpp"

namespace qc::audit {
namespace {

using Shards = std::vector<const Module*>;

/// Quark gives k_proj and v_proj activations of their own, for the cache, and they still fuse.
bool same_weights(const Scheme* first, const Scheme* second) {
  if (first == nullptr || second == nullptr) return true;
  return first->weight_only() == second->weight_only();
}

/// The shards that stay float: on disk if they differ there, or else in the config.
Shards float_shards(const Shards& shards, Evidence evidence) {
  Shards plain;
  std::ranges::copy_if(shards, std::back_inserter(plain),
                       [](const Module* shard) { return shard->storage == Storage::kFloat; });
  if (plain.empty() || evidence == Evidence::kConfig) {
    std::ranges::copy_if(shards, std::back_inserter(plain),
                         [](const Module* shard) { return !shard->decision.quantizes(); });
  }
  return plain;
}

void check_fusion(const Model& model, const Shards& shards, Findings& findings) {
  const Place& place = shards.front()->place;
  const std::string& fused = place.fusion->name;
  const Shards plain = float_shards(shards, model.evidence);
  if (plain.size() == shards.size()) return;

  if (plain.empty()) {
    const auto odd = std::ranges::find_if(shards, [&](const Module* shard) {
      return !same_weights(shards.front()->scheme(), shard->scheme());
    });
    if (odd == shards.end()) return;
    findings.add(
        {.severity = Severity::kWarning,
         .check = "partly-excluded",
         .module = (*odd)->name(),
         .message = fmt::format("Its scheme differs from that of {}, and most engines need one "
                                "scheme for all of {}.",
                                shards.front()->name(), fused),
         .cause = "scheme of " + without_numbers(fused)});
    return;
  }

  std::vector<std::string> names;
  for (const Module* shard : plain) names.push_back(shard->name().substr(fused.rfind('.') + 1));
  // An architecture that is not known may lack a shard that it is assumed to have.
  const bool is_assumed =
      model.evidence == Evidence::kConfig && !model.architecture.has_usual_layers();
  const bool certain = place.fusion->always && place.region != Region::kDraft && !is_assumed;
  const bool on_disk = plain.front()->storage == Storage::kFloat;
  const StoredTensor* weights = plain.front()->weights();
  findings.add({.severity = certain ? Severity::kError : Severity::kWarning,
                .check = "partly-excluded",
                .module = plain.front()->name(),
                .message = fmt::format(
                    "{} load {} as one module, but {} {} of its {} shards{}: {}{}. "
                    "Exclude all of them or none, {}.",
                    place.fusion->always ? "Engines" : "Some engines", fused,
                    on_disk ? "the checkpoint keeps" : "the config excludes", plain.size(),
                    shards.size(), on_disk ? " float" : "", some_of(names),
                    weights != nullptr ? " (" + describe(*weights) + ")" : "",
                    on_disk ? "and quantize the model again" : "as the tensors are stored"),
                .cause = without_numbers(plain.front()->name())});
}

}  // namespace

void check_fusions(const Model& model, Findings& findings) {
  if (model.selection.follows_tensors) return;
  std::map<std::string_view, Shards> fused;
  for (const Module& module : model.modules) {
    const bool has_weights =
        module.storage != Storage::kNothing || model.evidence == Evidence::kConfig;
    if (module.place.fusion && module.place.may_be_linear() && has_weights) {
      fused[module.place.fusion->name].push_back(&module);
    }
  }
  for (const auto& [name, shards] : fused) check_fusion(model, shards, findings);
}

}  // namespace qc::audit
