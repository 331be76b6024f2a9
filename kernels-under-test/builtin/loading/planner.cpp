#include "builtin/loading/planner.hpp"

#include <quantcheck/mutation.hpp>

#include "builtin/loading/dispatch.hpp"
#include "builtin/support/errors.hpp"

namespace builtin::loading {

Planner::Planner(Request request)
    : request_(std::move(request)),
      config_(request_.checkpoint),
      checkpoint_(request_.checkpoint),
      method_(request_.method.empty() ? config_.method() : request_.method) {
  if (!method_.empty()) require_allowed(request_.platform, method_);
  const bool delegates = config_.method() == "gptq" || config_.method() == "awq";
  refuse_unless(method_ == config_.method() || (method_ == kMoeWna16 && delegates),
                "method {} cannot load a checkpoint of method '{}'", method_, config_.method());
}

Choice Planner::choose(const Module& module) const {
  return module.kind == Kind::kExperts ? choose_for_experts(module) : choose_for_linear(module);
}

Choice Planner::choose_for_linear(const Module& module) const {
  // moe_wna16 has no linear layers. It builds a delegate of the checkpoint's own method for them.
  const bool drops_mapping = method_ == kMoeWna16 && QC_MUTANT("wna16-fused-mapping-dropped");
  const SchemeFinder finder(config_, drops_mapping ? FusedMapping() : model_fused_mapping());
  return {finder.of_linear(module), config_.method()};
}

Choice Planner::choose_for_experts(const Module& module) const {
  Choice choice{SchemeFinder(config_).of_experts(module), method_};
  if (!choice.scheme) return choice;
  const Shard& gate = module.shards.front();
  ExpertsLayer layer{request_.platform, method_, *choice.scheme, gate.inputs,
                     gate.outputs / request_.tp_size};

  if (method_ == kMoeWna16) {
    refuse_unless(moe_wna16_takes(layer.scheme), "{} needs 4 or 8 bits and no act-order", method_);
  } else if (moe_wna16_takes(layer.scheme)) {
    // The platform's list is for what users ask for, so a fallback does not consult it.
    choice.fallback_reason = marlin_objection(layer);
    if (!choice.fallback_reason.empty()) layer.method = choice.method = kMoeWna16;
  }
  layer.has_bias = checkpoint_.has(gate.name + ".bias") ||
                   (layer.method == "gptq" && QC_MUTANT("gptq-moe-always-claims-bias"));
  choice.backend = choose_backend(layer, request_.backend);
  return choice;
}

}  // namespace builtin::loading
