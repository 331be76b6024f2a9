#include "builtin/loader/planner.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <sstream>
#include <string_view>

#include <quantcheck/mutation.hpp>

#include "builtin/dispatch/backends.hpp"
#include "builtin/support/errors.hpp"

namespace builtin {
namespace {

/// From the last segment of a fused module's name to those of its shards.
using FusedMapping = std::map<std::string, std::vector<std::string>>;

const FusedMapping& model_fused_mapping() {
  static const FusedMapping mapping{
      {"qkv_proj", {"q_proj", "k_proj", "v_proj"}},
      {"gate_up_proj", {"gate_proj", "up_proj"}},
      {"fused_qkv_a_proj", {"q_a_proj", "kv_a_proj_with_mqa"}},
  };
  return mapping;
}

/// Finds the scheme of a fused module in a config that mostly names its shards.
class SchemeFinder {
 public:
  /// `config` must outlive this.
  explicit SchemeFinder(const ModelConfig& config, FusedMapping mapping = {})
      : config_(config), mapping_(std::move(mapping)) {}

  /// Nothing if it stays float. These refuse a module whose shards differ.
  std::optional<Scheme> of_linear(const std::string& name, Kind kind) const;
  std::optional<Scheme> of_experts(const Module& module) const;

 private:
  std::vector<std::string> expanded(const std::string& name) const;
  std::optional<Scheme> common_to(const std::vector<std::string>& shards,
                                  const std::string& module) const;

  const ModelConfig& config_;
  FusedMapping mapping_;
};

std::optional<Scheme> SchemeFinder::of_linear(const std::string& name, Kind kind) const {
  // The name itself comes first: the config may list it, and the checkpoint may have no shards.
  bool by_own_name = kind == Kind::kQkv || config_.excludes(name);
  if (QC_MUTANT("quark-fused-name-exclude") && config_.method() == "quark") by_own_name = false;
  if (QC_MUTANT("fused-name-exclusion-ignored") && config_.method() == "fp8") by_own_name = false;
  return by_own_name ? config_.scheme_of(name) : common_to(expanded(name), name);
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

std::string in_layer(std::int64_t layer, const char* name) {
  return fmt::format("model.layers.{}.{}", layer, name);
}

/// What a fused shared expert is loaded as.
std::optional<Scheme> routed_scheme(const ModelConfig& config, std::int64_t layer) {
  return config.scheme_of(in_layer(layer, "mlp.experts.0.down_proj"));
}

/// A shared expert can run as one more routed expert, if it is stored as they are. That is decided
/// once, for all of the model's own layers.
bool can_fuse_shared_expert(const ModelConfig& config, const Checkpoint& checkpoint) {
  if (config.shared_experts() != 1) return false;
  const SchemeFinder finder(config, model_fused_mapping());
  for (std::int64_t layer = config.dense_layers();
       checkpoint.has(in_layer(layer, "input_layernorm.weight")); ++layer) {
    if (config.is_draft(layer)) {
      QC_UNLESS_BUG("trailing-mtp-layer-vetoes-fusion") break;
    }
    const std::optional<Scheme> routed = routed_scheme(config, layer);
    if (!routed) return false;
    if (QC_MUTANT("bf16-shared-expert-fused-as-mxfp4")) continue;
    for (const char* name : {"mlp.shared_experts.gate_up_proj", "mlp.shared_experts.down_proj"}) {
      if (finder.of_linear(in_layer(layer, name), Kind::kColumn) != routed) return false;
    }
  }
  return true;
}

}  // namespace

Module::Module(const std::string& line) {
  constexpr auto kKinds =
      std::to_array<std::string_view>({"column", "row", "replicated", "qkv", "experts"});
  std::istringstream words(line);
  std::string kind_name;
  words >> name >> kind_name;
  const auto found = std::ranges::find(kKinds, kind_name);
  kind = static_cast<Kind>(found - kKinds.begin());
  for (Shard shard; words >> shard.name >> shard.size_n >> shard.size_k;) shards.push_back(shard);
  if (found == kKinds.end() || shards.empty() || (kind == Kind::kExperts && shards.size() % 3 != 0))
    throw std::invalid_argument("this does not describe a module: " + line);
}

std::int64_t Module::layer() const {
  const std::string marker = "layers.";
  const std::size_t at = name.find(marker);
  return at == std::string::npos ? -1 : std::strtoll(&name[at + marker.size()], nullptr, 10);
}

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
  FusedMapping mapping = model_fused_mapping();
  if (QC_MUTANT("wna16-fused-mapping-dropped") && method_ == kMoeWna16) mapping.clear();
  if (QC_MUTANT("mtp-lacks-fused-mapping") && in_draft) mapping.clear();
  const SchemeFinder finder(config_, std::move(mapping));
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
                "N={} on a rank is not a multiple of block {}", share, scheme.block_rows);
  return share;
}

Choice Planner::choose_for_experts(const Module& module) const {
  Choice choice{SchemeFinder(config_).of_experts(module), method_};
  if (QC_MUTANT("mtp-per-expert-exclusion-missed") && config_.is_draft(module.layer()))
    choice.scheme = config_.scheme_of(module.name);
  if (!choice.scheme) return choice;
  const Shard& gate = module.shards.front();
  ExpertsLayer layer{request_.platform, method_, *choice.scheme, gate.size_k,
                     share_of(gate.size_n, *choice.scheme)};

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

}  // namespace builtin
