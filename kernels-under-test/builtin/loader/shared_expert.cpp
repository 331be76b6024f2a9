#include "builtin/loader/shared_expert.hpp"

#include <string>

#include <fmt/core.h>
#include <quantcheck/mutation.hpp>

#include "builtin/loader/fused_schemes.hpp"

namespace builtin::loading {
namespace {

std::string in_layer(std::int64_t layer, const char* name) {
  return fmt::format("model.layers.{}.{}", layer, name);
}

}  // namespace

bool can_fuse_shared_expert(const ModelConfig& config, const Checkpoint& checkpoint) {
  if (config.shared_experts() != 1) return false;
  const SchemeFinder finder(config, model_fused_mapping());
  for (std::int64_t layer = config.dense_layers();
       checkpoint.has(in_layer(layer, "input_layernorm.weight")); ++layer) {
    if (config.is_draft(layer) && !QC_MUTANT("trailing-mtp-layer-vetoes-fusion")) break;
    const std::optional<Scheme> routed = routed_scheme(config, layer);
    if (!routed) return false;
    if (QC_MUTANT("bf16-shared-expert-fused-as-mxfp4")) continue;
    for (const char* name : {"mlp.shared_experts.gate_up_proj", "mlp.shared_experts.down_proj"}) {
      if (finder.of_linear(in_layer(layer, name), Kind::kColumn) != routed) return false;
    }
  }
  return true;
}

std::optional<Scheme> routed_scheme(const ModelConfig& config, std::int64_t layer) {
  return config.scheme_of(in_layer(layer, "mlp.experts.0.down_proj"));
}

}  // namespace builtin::loading
