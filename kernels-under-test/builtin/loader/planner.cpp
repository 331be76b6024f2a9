#include "builtin/loader/planner.hpp"

#include <quantcheck/mutation.hpp>

#include "builtin/dispatch/backends.hpp"
#include "builtin/loader/shared_expert.hpp"
#include "builtin/support/errors.hpp"

namespace builtin::loading {

Planner::Planner(Request request)
    : request_(std::move(request)),
      config_(request_.checkpoint),
      checkpoint_(request_.checkpoint),
      method_(request_.method.empty() ? config_.method() : request_.method),
      fuses_shared_expert_(can_fuse_shared_expert(config_, checkpoint_)) {
  if (!method_.empty()) require_allowed(request_.platform, method_);
  const bool delegates = config_.method() == "gptq" || config_.method() == "awq";
  refuse_unless(method_ == config_.method() || (method_ == kMoeWna16 && delegates),
                "method {} cannot load a checkpoint of method '{}'", method_, config_.method());
}

Choice Planner::choose(const Module& module) const {
  return module.kind == Kind::kExperts ? choose_for_experts(module) : choose_for_linear(module);
}

Choice Planner::choose_for_linear(const Module& module) const {
  const bool in_draft = config_.is_draft(module.layer());
  if (fuses_shared_expert_ && !in_draft &&
      module.name.find(".shared_experts.") != std::string::npos)
    return {routed_scheme(config_, module.layer()), config_.method(), "fused"};

  // moe_wna16 has no linear layers. It builds a delegate of the checkpoint's own method for them.
  const bool drops_mapping = (QC_MUTANT("wna16-fused-mapping-dropped") && method_ == kMoeWna16) ||
                             (QC_MUTANT("mtp-lacks-fused-mapping") && in_draft);
  const SchemeFinder finder(config_, drops_mapping ? FusedMapping() : model_fused_mapping());
  std::string name = module.name;
  if (QC_MUTANT("vision-prefix-not-passed") && name.starts_with(kStoredTower))
    name.erase(0, kStoredTower.size());
  return {finder.of_linear(name, module.kind), config_.method()};
}

std::int64_t Planner::share_of(std::int64_t intermediate, const Scheme& scheme) const {
  refuse_unless(
      request_.tp_size % request_.ep_size == 0 || QC_MUTANT("ep-divisibility-check-floors"),
      "{} ranks do not form {} equal groups", request_.tp_size, request_.ep_size);
  const std::int64_t share = intermediate / (request_.tp_size / request_.ep_size);
  refuse_unless(scheme.block_rows == 0 || share % scheme.block_rows == 0,
                "{} outputs a rank is not a multiple of block {}", share, scheme.block_rows);
  return share;
}

Choice Planner::choose_for_experts(const Module& module) const {
  Choice choice{SchemeFinder(config_).of_experts(module), method_};
  if (QC_MUTANT("mtp-per-expert-exclusion-missed") && config_.is_draft(module.layer()))
    choice.scheme = config_.scheme_of(module.name);
  if (!choice.scheme) return choice;
  const Shard& gate = module.shards.front();
  ExpertsLayer layer{request_.platform, method_, *choice.scheme, gate.inputs,
                     share_of(gate.outputs, *choice.scheme)};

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
