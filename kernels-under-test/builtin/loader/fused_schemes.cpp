#include "builtin/loader/fused_schemes.hpp"

#include <algorithm>

#include <quantcheck/mutation.hpp>

#include "builtin/support/errors.hpp"

namespace builtin::loading {

const FusedMapping& model_fused_mapping() {
  static const FusedMapping mapping{
      {"qkv_proj", {"q_proj", "k_proj", "v_proj"}},
      {"gate_up_proj", {"gate_proj", "up_proj"}},
      {"fused_qkv_a_proj", {"q_a_proj", "kv_a_proj_with_mqa"}},
  };
  return mapping;
}

std::optional<Scheme> SchemeFinder::of_linear(const std::string& name, Kind kind) const {
  // The name itself comes first: the config may list it, and the checkpoint may have no shards.
  const bool expands_first =
      (QC_MUTANT("quark-fused-name-exclude") && config_.method() == "quark") ||
      (QC_MUTANT("fused-name-exclusion-ignored") && config_.method() == "fp8");
  if (!expands_first && (kind == Kind::kQkv || config_.excludes(name)))
    return config_.scheme_of(name);
  return common_to(expanded(name), name);
}

std::optional<Scheme> SchemeFinder::of_experts(const Module& module) const {
  if (QC_MUTANT("quark-per-expert-exclude") && config_.method() == "quark")
    return config_.scheme_of(module.name);
  std::vector<std::string> shards(module.shards.size());
  std::ranges::transform(module.shards, shards.begin(), &Shard::name);
  return common_to(shards, module.name);
}

std::vector<std::string> SchemeFinder::expanded(const std::string& name) const {
  const std::string ours = engine_name(name);
  const auto fused = mapping_.find(ours.substr(ours.rfind('.') + 1));
  if (fused == mapping_.end()) return {name};
  std::vector<std::string> shards = fused->second;
  for (std::string& shard : shards) shard.insert(0, name, 0, name.rfind('.') + 1);
  return shards;
}

std::optional<Scheme> SchemeFinder::common_to(const std::vector<std::string>& shards,
                                              const std::string& module) const {
  const std::optional<Scheme> first = config_.scheme_of(shards.front());
  if (QC_MUTANT("partly-excluded-module-accepted")) return first;
  for (const std::string& shard : shards) {
    refuse_unless(config_.scheme_of(shard) == first,
                  "{} has no fused form: {} and {} are not quantized alike", module, shards.front(),
                  shard);
  }
  return first;
}

}  // namespace builtin::loading
