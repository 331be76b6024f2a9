#include "references/model/block_spec.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "references/base/limits.hpp"
#include "references/base/text.hpp"

namespace qc {
namespace {

using enum ModelSpec::Size;
using enum BlockFeature;

constexpr double kUsualJitter = 0.01;

// The names that architectures give to one setting. Where a config has several, they must agree.
constexpr std::string_view kScoringKeys =
    "scoring_func score_func score_function expert_selection_fn moe_router_activation "
    "moe_router_activation_func";
constexpr std::string_view kRenormalizeKeys =
    "norm_topk_prob moe_renormalize route_norm norm_expert_weight moe_normalize_expert_weights";
constexpr std::string_view kScalingKeys =
    "routed_scaling_factor route_scale router_scaling_factor moe_routed_scaling_factor "
    "moe_router_scaling_factor";
constexpr std::string_view kGroupsKeys = "n_group num_expert_group num_expert_groups";
constexpr std::string_view kTopGroupsKeys = "topk_group num_limited_groups";
constexpr std::string_view kChoiceBiasKeys =
    "use_expert_bias use_routing_bias use_moe_router_bias moe_router_enable_expert_bias "
    "moe_router_use_expert_bias";
constexpr std::string_view kActivationKeys = "hidden_act hidden_activation";
constexpr std::string_view kLimitsKeys = "swiglu_limits expert_swiglu_limit_list";
constexpr std::string_view kSharedLimitsKeys =
    "swiglu_limits_shared share_expert_swiglu_limit_list";

/// Words in the name of a key. Those of training and of other modules outweigh the rest.
constexpr std::string_view kUnrelatedWords =
    "aux loss jitter dropout checkpointing dtype fp32 implementation attn attention qkv "
    "kv index indexer mamba conv time vision mtp";
/// Keys that ask transformers to return more, or repeat which layers have experts.
constexpr std::string_view kUnrelatedKeys = "output_router_logits output_scores layer_group_size";
constexpr std::string_view kRouterWords =
    "router routing routed route scoring score selection topk renormalize group";
constexpr std::string_view kActivationWords = "act activation swiglu glu clamp limit limits";
constexpr std::string_view kPlacementWords = "layer layers";
constexpr std::string_view kBlockWords = "moe expert experts shared";

bool is_off(const JsonView& setting) {
  if (setting.is_boolean()) return !setting.boolean();
  if (setting.is_number()) return setting.real() == 0;
  if (setting.is_list()) return std::ranges::all_of(setting.items(), is_off);
  return !setting.is_text() && setting.size() == 0;
}

double number_or(const JsonView& setting, double fallback) {
  return setting.present() ? setting.real() : fallback;
}

double positive(const JsonView& setting) {
  if (setting.real() <= 0) setting.reject("is not positive");
  return setting.real();
}

/// The name that kActivationNames has for what transformers also calls this.
std::string usual_name(const std::string& activation) {
  if (activation == "swish") return "silu";
  return lists("gelu_new gelu_python_tanh", activation) ? "gelu_pytorch_tanh" : activation;
}

const ModelFamily& moe_family(const ModelSpec& model) {
  if (model.family() != nullptr && model.family()->has_experts()) return *model.family();
  const JsonView type = model.settings()["model_type"];
  if (model.id().empty()) type.reject("is missing");
  type.reject(fmt::format(
      "is {}, an architecture {}", model.id(),
      model.family() == nullptr ? "whose MoE block is not supported" : "that has no experts"));
}

}  // namespace

BlockSpec::BlockSpec(const ModelSpec& model, Index layer)
    : model_(model), family_(moe_family(model)), layer_(layer), settings_(model.settings()) {
  if (const JsonView nested = settings_["ffn_config"]; nested.is_object())
    settings_ = nested.or_else(settings_);
}

Index BlockSpec::experts() const {
  return count(kExperts, limits::kExperts);
}

Index BlockSpec::top_k() const {
  return count(kTopK, experts() + identity_experts());
}

std::optional<Index> BlockSpec::hidden() const {
  return model_.hidden() == 0 ? std::nullopt : std::optional(model_.hidden());
}

Activation BlockSpec::activation() const {
  using enum ModelFamily::Gating;
  const JsonView named = activation_name();
  const std::string name = usual_name(named.text_or(std::string(family_.default_activation)));
  Activation activation;
  try {
    activation.kind = kActivationNames.parse(name);
  } catch (const InputError& error) {
    named.reject(fmt::format("is {}, but {}", name, error.what()));
  }
  for (const std::string_view key : split(kActivationKeys, ' ')) {
    const std::string other = usual_name(settings_[key].text_or(name));
    require(other == name || (family_.gating == kGptOss && other == "swigluoai"), settings_[key]);
  }

  std::vector<std::string_view> read{family_.activation_key, kActivationKeys};
  const JsonView limit = settings_["swiglu_limit"];
  if (family_.gating == kClamped) {
    activation.limit = positive(limit);
    require_number("swiglu_alpha", 1);
    read.emplace_back("swiglu_limit swiglu_alpha");
  } else if (family_.gating == kGptOss) {
    activation = {Activation::Kind::kGptOss, limit.present() ? positive(limit) : kGptOssLimit,
                  number_or(settings_["swiglu_alpha"], kGptOssAlpha)};
    read.emplace_back("swiglu_limit swiglu_alpha");
  } else if (family_.gating == kClampedAfter) {
    activation.limit = limit_in(kLimitsKeys);
    activation.limits_after = activation.limit != 0;
    read.push_back(kLimitsKeys);
  } else if (family_.gating == kCapped) {
    activation.gate_cap = positive(settings_["mlp_gate_softcap"]);
    activation.up_cap = positive(settings_["mlp_up_softcap"]);
  }
  require_no_other_keys(Part::kActivation, read);
  return activation;
}

Activation BlockSpec::shared_activation() const {
  Activation shared = activation();
  if (has(kUnclampedSharedExperts)) shared.limit = 0;
  if (family_.gating == ModelFamily::Gating::kClampedAfter) {
    shared.limit = limit_in(kSharedLimitsKeys);
    shared.limits_after = shared.limit != 0;
  }
  return shared;
}

bool BlockSpec::has_shared_experts() const {
  const SharedExpertRule& rule = family_.shared;
  const JsonView amount = settings_[rule.key];
  return !rule.beside_block && (amount.present() ? !is_off(amount) : rule.by_default);
}

Router BlockSpec::router() const {
  const RouterRule& rule = router_rule();
  Router router{.top_k = top_k(),
                .scoring = rule.scoring,
                .chooses_by_logits = rule.choice_bias == RouterRule::ChoiceBias::kOnLogits,
                .always_chosen = routed_shared_experts(),
                .epsilon = rule.epsilon};
  if (const JsonView named = first_of(kScoringKeys); rule.reads_scoring && named.present()) {
    require(lists("softmax sigmoid sqrtsoftplus", named.text()), named);
    router.scoring = kScoringNames.parse(named.text());
  }
  require_text(kScoringKeys, kScoringNames(router.scoring));
  if (router.scoring == Scoring::kSparseMixer) {
    require(router.top_k == 2, model_.setting(kTopK));
    router.jitter = number_or(settings_["router_jitter_noise"], kUsualJitter);
  }
  router.renormalize =
      renormalizes(rule) || (has(kAveragedSharedExperts) && router.scoring == Scoring::kSoftmax);
  if (rule.scaling != 0) router.scaling = number_or(first_of(kScalingKeys), rule.scaling);
  require_number(kScalingKeys, router.scaling);
  read_groups(rule, router);
  for (const std::string_view key : split(kChoiceBiasKeys, ' '))
    require(settings_[key].boolean_or(has_choice_bias()) == has_choice_bias(), settings_[key]);

  std::vector read{kScoringKeys,
                   kRenormalizeKeys,
                   kScalingKeys,
                   kGroupsKeys,
                   kTopGroupsKeys,
                   kChoiceBiasKeys,
                   std::string_view("topk_method")};
  if (has(kNormedLatentExperts)) router.logit_scale = positive(settings_["output_multiplier"]);
  if (has(kCappedLogits)) {
    read.emplace_back("moe_router_logit_softcapping");
    router.logit_cap = std::max(number_or(settings_[read.back()], 0), 0.0);
  }
  require_no_other_keys(Part::kRouter, read);
  return router;
}

bool BlockSpec::has_choice_bias() const {
  using enum RouterRule::ChoiceBias;
  const RouterRule::ChoiceBias bias = router_rule().choice_bias;
  if (bias == kOnScoresByDefault) return first_of(kChoiceBiasKeys).boolean_or(true);
  return bias == kOnScores || bias == kOnLogits;
}

Index BlockSpec::identity_experts() const {
  if (!has(kIdentityExperts)) return 0;
  require_text("zero_expert_type", "identity");
  const JsonView number = settings_["zero_expert_num"];
  return number.present() ? number.integer_in(0, limits::kExperts) : 0;
}

Index BlockSpec::routed_shared_experts() const {
  if (!has(kRoutedSharedExperts)) return 0;
  require(settings_["shared_expert_sink"].boolean_or(true), settings_["shared_expert_sink"]);
  return settings_[family_.shared.key].integer_in(1, limits::kExperts);
}

Index BlockSpec::latent_size() const {
  if (has(kNormedLatentExperts))
    return settings_["moe_hidden_size"].integer_in(1, limits::kModelSize);
  const JsonView size = settings_["moe_latent_size"];
  return has(kLatentExperts) && size.present() ? size.integer_in(1, limits::kModelSize) : 0;
}

double BlockSpec::output_scale() const {
  if (!has(kAveragedSharedExperts) || !has_shared_experts()) return 1;
  const JsonView strategy = settings_["shared_expert_combination_strategy"];
  require(lists("sum average", strategy.text_or("average")), strategy);
  return strategy.text_or("average") == "sum" ? 1 : 0.5;
}

double BlockSpec::epsilon(std::string_view key) const {
  return positive(settings_[key]);
}

void BlockSpec::require_no_other_parts() const {
  // ERNIE's least divisor in renormalizing. No sum of top-k probabilities comes near the usual one.
  constexpr double kNegligible = 1e-9;
  require(number_or(settings_["moe_norm_min"], 0) <= kNegligible, settings_["moe_norm_min"]);
  std::vector<std::string_view> read{"moe_norm_min", kRenormalizeKeys, kGroupsKeys,
                                     kChoiceBiasKeys};
  if (has(kIdentityExperts)) read.emplace_back("zero_expert_num zero_expert_type");
  if (latent_size() != 0) read.emplace_back("moe_latent_size moe_hidden_size");
  require_no_other_keys(Part::kBlock, read);
}

void BlockSpec::reject_gate() const {
  activation_name().reject("is relu2, which is supported only in experts without a gate");
}

Index BlockSpec::count(ModelSpec::Size which, Index most) const {
  JsonView first;
  for (const std::string& key : settings_.keys()) {
    if (!ModelSpec::is_key_of(which, key) || !settings_[key].present()) continue;
    const JsonView setting = of_this_layer(settings_[key]);
    if (!first.present()) first = setting;
    if (setting.integer() != first.integer()) {
      setting.reject(
          fmt::format("is {}, but {} is {}", setting.integer(), first.key(), first.integer()));
    }
  }
  return (first.present() ? first : model_.setting(which)).integer_in(1, most);
}

JsonView BlockSpec::of_this_layer(const JsonView& setting) const {
  if (!setting.is_list()) return setting;
  if (layer_ >= setting.size()) setting.reject(fmt::format("has no item for layer {}", layer_));
  return setting.items()[layer_];
}

JsonView BlockSpec::first_of(std::string_view keys) const {
  const std::vector<std::string_view> all = split(keys, ' ');
  const auto found = std::ranges::find_if(all, [&](auto key) { return settings_[key].present(); });
  return settings_[found == all.end() ? all.front() : *found];
}

JsonView BlockSpec::activation_name() const {
  const JsonView named = settings_[family_.activation_key];
  return named.is_object() ? named["name"] : named;
}

double BlockSpec::limit_in(std::string_view keys) const {
  const JsonView limits = first_of(keys);
  if (is_off(limits)) return 0;
  const JsonView limit = of_this_layer(limits);
  return is_off(limit) ? 0 : positive(limit);
}

const RouterRule& BlockSpec::router_rule() const {
  if (family_.router) return *family_.router;
  throw InputError(settings_.file(),
                   fmt::format("the router of {} is not supported; give topk_ids and topk_weights "
                               "in the input",
                               model_.id()));
}

bool BlockSpec::renormalizes(const RouterRule& rule) const {
  using enum RouterRule::Renormalize;
  std::optional<bool> result;
  if (rule.renormalize == kAlways || rule.renormalize == kNever)
    result = rule.renormalize == kAlways;
  for (const std::string& key : settings_.keys()) {
    if (!lists(kRenormalizeKeys, key)) continue;
    // Null is false to Python. DBRX gives the order of the norm to divide by.
    const JsonView asked = settings_[key];
    const bool wanted = asked.is_number() || asked.boolean_or(false);
    require(result.value_or(wanted) == wanted && (!asked.is_number() || asked.real() == 1), asked);
    result = wanted;
  }
  return result.value_or(rule.renormalize == kByDefault);
}

void BlockSpec::read_groups(const RouterRule& rule, Router& router) const {
  const JsonView method = settings_["topk_method"];
  if (rule.groups_if_asked) {
    if (method.text_or("greedy") == "greedy") return;
    require_text("topk_method", "group_limited_greedy");
    router.group_leaders = 1;
  } else {
    require_text("topk_method", has_choice_bias() ? "noaux_tc" : "greedy");
  }
  if (rule.groups != 0) {
    router.groups = first_of(kGroupsKeys).integer_or(rule.groups);
    router.top_groups = first_of(kTopGroupsKeys).integer_or(rule.top_groups);
  }
  require_number(kGroupsKeys, static_cast<double>(router.groups));
  require_number(kTopGroupsKeys, static_cast<double>(router.top_groups));
  if (router.groups == 1 && router.top_groups == 1) return;
  const Index size = router.groups < 1 ? 0 : experts() / router.groups;
  if (size >= router.group_leaders && size * router.groups == experts() && router.top_groups >= 1 &&
      router.top_groups <= router.groups && router.top_k <= size * router.top_groups) {
    return;
  }
  throw InputError(
      settings_.file(),
      fmt::format("n_group is {} and topk_group is {}, which cannot choose {} of {} "
                  "experts from equal groups of {} or more",
                  router.groups, router.top_groups, router.top_k, experts(), router.group_leaders));
}

BlockSpec::Part BlockSpec::part_of(std::string_view key) const {
  const auto has_word = [words = split(key, '_')](std::string_view listed) {
    return std::ranges::any_of(words, [&](std::string_view word) { return lists(listed, word); });
  };
  const auto gives = [&](ModelSpec::Size size) { return ModelSpec::is_key_of(size, key); };
  if (has_word(kUnrelatedWords) || lists(kUnrelatedKeys, key) || lists(family_.inert_keys, key) ||
      gives(kExperts) || gives(kTopK) || gives(kExpertWidth))
    return Part::kNone;
  // These give the size of the shared experts, which their tensors tell.
  const bool may_share = family_.shared.by_default || !family_.shared.key.empty();
  if (may_share && has_word("shared share")) return Part::kNone;
  if (has_word(kRouterWords)) return Part::kRouter;
  if (has_word(kActivationWords)) return Part::kActivation;
  return has_word(kBlockWords) && !has_word(kPlacementWords) ? Part::kBlock : Part::kNone;
}

void BlockSpec::require_no_other_keys(Part part, const std::vector<std::string_view>& read) const {
  for (const std::string& key : settings_.keys()) {
    const auto is_read = [&](std::string_view keys) { return lists(keys, key); };
    if (part_of(key) == part)
      require(std::ranges::any_of(read, is_read) || is_off(settings_[key]), settings_[key]);
  }
}

void BlockSpec::require(bool understood, const JsonView& setting) const {
  if (understood) return;
  setting.reject(
      fmt::format("may change the MoE block, in a way that is not supported for {}", model_.id()));
}

void BlockSpec::require_text(std::string_view keys, std::string_view computed) const {
  for (const std::string_view key : split(keys, ' '))
    require(!settings_[key].present() || settings_[key].text() == computed, settings_[key]);
}

void BlockSpec::require_number(std::string_view keys, double computed) const {
  for (const std::string_view key : split(keys, ' '))
    require(number_or(settings_[key], computed) == computed, settings_[key]);
}

}  // namespace qc
