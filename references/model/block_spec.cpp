#include "references/model/block_spec.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "references/base/text.hpp"

namespace qc {
namespace {

using enum ModelSpec::Size;

constexpr Index kLargestSize = Index{1} << 24;
constexpr double kGptOssAlpha = 1.702;

/// Words in the name of a key. Those of training and of other modules outweigh the rest.
constexpr std::string_view kUnrelatedWords =
    "aux loss jitter dropout checkpointing dtype implementation attn attention qkv "
    "kv index indexer mamba conv time vision mtp";
/// These ask transformers to return more, and change no value.
constexpr std::string_view kReportingKeys = "output_router_logits output_scores";
constexpr std::string_view kRouterWords =
    "router routing routed route scoring score selection topk renormalize group";
constexpr std::string_view kActivationWords = "act activation swiglu glu clamp limit limits";
/// Of which layers have experts. The tensors tell that.
constexpr std::string_view kPlacementWords = "layer layers";
constexpr std::string_view kBlockWords = "moe expert experts shared";

bool is_off(const JsonView& setting) {
  if (setting.is_boolean()) return !setting.boolean();
  if (setting.is_number()) return setting.real() == 0;
  return !setting.is_text() && setting.size() == 0;
}

double number_or(const JsonView& setting, double fallback) {
  return setting.present() ? setting.real() : fallback;
}

}  // namespace

const ModelFamily& BlockSpec::moe_family() const {
  if (family_ != nullptr && family_->has_experts()) return *family_;
  const JsonView type = text_["model_type"];
  type.reject(fmt::format("is {}, an architecture whose MoE block is not supported", id_));
}

Activation BlockSpec::activation() const {
  const ModelFamily& family = moe_family();
  const JsonView named = text_[family.activation_key];
  const std::string name = named.text_or(std::string(family.default_activation));
  Activation activation;
  try {
    activation.kind = kActivationNames.parse(name);
  } catch (const InputError& error) {
    named.reject(fmt::format("is {}, but {}", name, error.what()));
  }
  std::vector<std::string_view> read{family.activation_key};
  for (const char* key : {"hidden_act", "hidden_activation"}) {
    require_text(key, name);
    read.emplace_back(key);
  }
  if (family.gating != ModelFamily::Gating::kPlain) {
    const bool gpt_oss = family.is_gpt_oss();
    const JsonView limit = text_["swiglu_limit"];
    activation.limit = gpt_oss ? number_or(limit, kGptOssLimit) : limit.real();
    if (gpt_oss) activation.kind = Activation::Kind::kGptOss;
    if (activation.limit <= 0) limit.reject("is not positive");
    require_number("swiglu_alpha", gpt_oss ? kGptOssAlpha : 1);
    read.insert(read.end(), {"swiglu_limit", "swiglu_alpha"});
  }
  require_no_other_keys(Part::kActivation, read);
  return activation;
}

void BlockSpec::require_only_routed_experts() const {
  const SharedExpertRule& shared = moe_family().shared;
  if (const JsonView count = text_[shared.key];
      count.present() ? !is_off(count) : shared.by_default) {
    throw InputError(text_.file(),
                     fmt::format("this {} model has shared experts, which are not supported", id_));
  }
  require_no_other_keys(Part::kBlock, {"moe_intermediate_size"});
}

const RouterRule& BlockSpec::router_rule() const {
  if (const std::optional<RouterRule>& rule = moe_family().router) return *rule;
  throw InputError(text_.file(), fmt::format("the router of {} is not supported; give topk_ids and "
                                             "topk_weights in the input",
                                             id_));
}

Router BlockSpec::router() const {
  const RouterRule& rule = router_rule();
  const std::string scoring = text_[rule.scoring_key].text_or(std::string(rule.scoring));
  require(scoring == "softmax" || scoring == "sigmoid", text_[rule.scoring_key]);
  require_text("scoring_func", scoring);
  require_text("topk_method", rule.choice_bias.empty() ? "greedy" : "noaux_tc");

  Router router{.top_k = model_.required(kTopK, model_.required(kExperts, kLargestSize)),
                .sigmoid = scoring == "sigmoid",
                .epsilon = rule.epsilon};
  router.renormalize = renormalizes(rule) || (!rule.scoring_key.empty() && !router.sigmoid);
  if (rule.scaling != 0) router.scaling = number_or(text_["routed_scaling_factor"], rule.scaling);
  require_number("routed_scaling_factor", router.scaling);
  read_groups(rule, router);
  require_no_other_keys(Part::kRouter,
                        {rule.scoring_key, rule.choice_bias_key, "scoring_func", "topk_method",
                         "norm_topk_prob", "routed_scaling_factor", "n_group", "topk_group"});
  return router;
}

std::string_view BlockSpec::choice_bias() const {
  const RouterRule& rule = router_rule();
  return text_[rule.choice_bias_key].boolean_or(true) ? rule.choice_bias : "";
}

BlockSpec::Part BlockSpec::part_of(std::string_view key) const {
  const auto has = [words = split(key, '_')](std::string_view listed) {
    return std::ranges::any_of(words, [&](std::string_view word) { return lists(listed, word); });
  };
  if (has(kUnrelatedWords) || lists(kReportingKeys, key) || lists(family_->inert_keys, key))
    return Part::kNone;
  // These describe shared experts, which are left out or refused as a whole.
  const bool may_share = family_->shared.by_default || !family_->shared.key.empty();
  if (may_share && has("shared share")) return Part::kNone;
  if (has(kRouterWords)) return Part::kRouter;
  if (has(kActivationWords)) return Part::kActivation;
  return has(kBlockWords) && !has(kPlacementWords) ? Part::kBlock : Part::kNone;
}

void BlockSpec::require_no_other_keys(Part part, const std::vector<std::string_view>& read) const {
  for (const std::string& key : text_.keys()) {
    if (part_of(key) != part || ModelSpec::is_key_of(kExperts, key) ||
        ModelSpec::is_key_of(kTopK, key))
      continue;
    require(std::ranges::count(read, key) != 0 || is_off(text_[key]), text_[key]);
  }
}

void BlockSpec::require(bool understood, const JsonView& setting) const {
  if (understood) return;
  setting.reject(
      fmt::format("may change the MoE block, in a way that is not supported for {}", id_));
}

void BlockSpec::require_text(std::string_view key, std::string_view computed) const {
  require(!text_[key].present() || text_[key].text() == computed, text_[key]);
}

void BlockSpec::require_number(std::string_view key, double computed) const {
  require(number_or(text_[key], computed) == computed, text_[key]);
}

bool BlockSpec::renormalizes(const RouterRule& rule) const {
  using enum RouterRule::Renormalize;
  const bool usual = rule.renormalize == kAlways || rule.renormalize == kByDefault;
  const bool optional = rule.renormalize == kByDefault || rule.renormalize == kIfAsked;
  const JsonView asked = text_["norm_topk_prob"];
  require(optional || asked.boolean_or(usual) == usual, asked);
  return asked.boolean_or(usual);
}

void BlockSpec::read_groups(const RouterRule& rule, Router& router) const {
  if (rule.groups != 0) {
    router.groups = text_["n_group"].integer_or(rule.groups);
    router.top_groups = text_["topk_group"].integer_or(rule.top_groups);
  }
  require_number("n_group", static_cast<double>(router.groups));
  require_number("topk_group", static_cast<double>(router.top_groups));
  if (!router.sigmoid) return;
  const Index size = router.groups < 1 ? 0 : model_.experts() / router.groups;
  if (size >= 2 && size * router.groups == model_.experts() && router.top_groups >= 1 &&
      router.top_groups <= router.groups && router.top_k <= size * router.top_groups) {
    return;
  }
  throw InputError(text_.file(),
                   fmt::format("n_group is {} and topk_group is {}, which cannot choose {} of {} "
                               "experts from equal groups of two or more",
                               router.groups, router.top_groups, router.top_k, model_.experts()));
}

}  // namespace qc
