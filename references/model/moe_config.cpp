#include "references/model/moe_config.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "references/base/text.hpp"

namespace qc {
namespace {

constexpr Index kMostExperts = 1 << 16;
constexpr double kGptOssAlpha = 1.702;

constexpr auto kExpertCountKeys =
    std::to_array<std::string_view>({"num_experts", "num_local_experts", "n_routed_experts"});
constexpr auto kTopKKeys =
    std::to_array<std::string_view>({"num_experts_per_tok", "num_experts_per_token",
                                     "experts_per_token", "moe_topk", "top_k_experts"});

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

const MoeArchitecture& architecture_of(const Checkpoint& checkpoint) {
  // A multimodal model may name only itself, as "qwen3_vl_moe" for "qwen3_vl_moe_text".
  const JsonView type = checkpoint.text_config().or_else(checkpoint.config())["model_type"];
  const std::string id = type.text();
  for (const MoeArchitecture& known : moe_architectures()) {
    if (known.id == id || known.id == id + "_text") return known;
  }
  type.reject(fmt::format("is {}, an architecture whose MoE block is not supported", id));
}

bool is_off(const JsonView& setting) {
  if (setting.is_boolean()) return !setting.boolean();
  if (setting.is_number()) return setting.real() == 0;
  return !setting.is_text() && setting.size() == 0;
}

double number_or(const JsonView& setting, double fallback) {
  return setting.present() ? setting.real() : fallback;
}

}  // namespace

MoeConfig::MoeConfig(const Checkpoint& checkpoint)
    : text_(checkpoint.text_config()), architecture_(architecture_of(checkpoint)) {}

Index MoeConfig::experts() const {
  return agreed_count(kExpertCountKeys, kMostExperts);
}

Index MoeConfig::top_k() const {
  return agreed_count(kTopKKeys, experts());
}

Activation MoeConfig::activation() const {
  const JsonView named = text_[architecture_.activation_key];
  const std::string name = named.text_or(std::string(architecture_.default_activation));
  Activation activation;
  try {
    activation.kind = kActivationNames.parse(name);
  } catch (const InputError& error) {
    named.reject(fmt::format("is {}, but {}", name, error.what()));
  }
  std::vector<std::string_view> read{architecture_.activation_key};
  for (const char* key : {"hidden_act", "hidden_activation"}) {
    require_text(key, name);
    read.emplace_back(key);
  }
  if (architecture_.gating != MoeArchitecture::Gating::kPlain) {
    const bool gpt_oss = architecture_.gating == MoeArchitecture::Gating::kGptOss;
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

void MoeConfig::require_only_routed_experts() const {
  if (const std::optional<SharedExpertRule>& shared = architecture_.shared) {
    const JsonView count = text_[shared->key];
    if (count.present() ? !is_off(count) : shared->by_default) {
      throw InputError(text_.file(), fmt::format("this {} model has shared experts, which are not "
                                                 "supported",
                                                 architecture_.id));
    }
  }
  require_no_other_keys(Part::kBlock, {"moe_intermediate_size"});
}

const RouterRule& MoeConfig::router_rule() const {
  if (architecture_.router) return *architecture_.router;
  throw InputError(text_.file(), fmt::format("the router of {} is not supported; give topk_ids and "
                                             "topk_weights in the input",
                                             architecture_.id));
}

Router MoeConfig::router() const {
  const RouterRule& rule = router_rule();
  const std::string scoring = text_[rule.scoring_key].text_or(std::string(rule.scoring));
  require(scoring == "softmax" || scoring == "sigmoid", text_[rule.scoring_key]);
  require_text("scoring_func", scoring);
  require_text("topk_method", rule.choice_bias.empty() ? "greedy" : "noaux_tc");

  Router router{.top_k = top_k(), .sigmoid = scoring == "sigmoid", .epsilon = rule.epsilon};
  router.renormalize = renormalizes(rule) || (!rule.scoring_key.empty() && !router.sigmoid);
  if (rule.scaling != 0) router.scaling = number_or(text_["routed_scaling_factor"], rule.scaling);
  require_number("routed_scaling_factor", router.scaling);
  read_groups(rule, router);
  require_no_other_keys(Part::kRouter,
                        {rule.scoring_key, rule.choice_bias_key, "scoring_func", "topk_method",
                         "norm_topk_prob", "routed_scaling_factor", "n_group", "topk_group"});
  return router;
}

std::string_view MoeConfig::choice_bias() const {
  const RouterRule& rule = router_rule();
  return text_[rule.choice_bias_key].boolean_or(true) ? rule.choice_bias : "";
}

MoeConfig::Part MoeConfig::part_of(std::string_view key) const {
  const auto has = [words = split(key, '_')](std::string_view listed) {
    return std::ranges::any_of(words, [&](std::string_view word) { return lists(listed, word); });
  };
  if (has(kUnrelatedWords) || lists(kReportingKeys, key) || lists(architecture_.inert_keys, key))
    return Part::kNone;
  // These describe shared experts, which are left out or refused as a whole.
  if (architecture_.shared && has("shared share")) return Part::kNone;
  if (has(kRouterWords)) return Part::kRouter;
  if (has(kActivationWords)) return Part::kActivation;
  return has(kBlockWords) && !has(kPlacementWords) ? Part::kBlock : Part::kNone;
}

void MoeConfig::require_no_other_keys(Part part, std::vector<std::string_view> read) const {
  read.insert(read.end(), kExpertCountKeys.begin(), kExpertCountKeys.end());
  read.insert(read.end(), kTopKKeys.begin(), kTopKKeys.end());
  text_.for_each_member([&](std::string_view key, const JsonView& setting) {
    require(part_of(key) != part || std::ranges::count(read, key) != 0 || is_off(setting), setting);
  });
}

void MoeConfig::require(bool understood, const JsonView& setting) const {
  if (understood) return;
  setting.reject(fmt::format("may change the MoE block, in a way that is not supported for {}",
                             architecture_.id));
}

void MoeConfig::require_text(std::string_view key, std::string_view computed) const {
  require(!text_[key].present() || text_[key].text() == computed, text_[key]);
}

void MoeConfig::require_number(std::string_view key, double computed) const {
  require(number_or(text_[key], computed) == computed, text_[key]);
}

/// Architectures have several names for one number, and some configs hold more than one of them.
Index MoeConfig::agreed_count(std::span<const std::string_view> keys, Index most) const {
  const auto found = std::ranges::find_if(keys, [&](auto key) { return text_[key].present(); });
  const JsonView first = text_[found == keys.end() ? keys.front() : *found];
  const Index count = first.integer_in(1, most);
  for (const std::string_view key : keys) {
    if (const Index other = text_[key].integer_or(count); other != count)
      text_[key].reject(fmt::format("is {}, but {} is {}", other, first.key(), count));
  }
  return count;
}

bool MoeConfig::renormalizes(const RouterRule& rule) const {
  using enum RouterRule::Renormalize;
  const bool usual = rule.renormalize == kAlways || rule.renormalize == kByDefault;
  const bool optional = rule.renormalize == kByDefault || rule.renormalize == kIfAsked;
  const JsonView asked = text_["norm_topk_prob"];
  require(optional || asked.boolean_or(usual) == usual, asked);
  return asked.boolean_or(usual);
}

void MoeConfig::read_groups(const RouterRule& rule, Router& router) const {
  if (rule.groups != 0) {
    router.groups = text_["n_group"].integer_or(rule.groups);
    router.top_groups = text_["topk_group"].integer_or(rule.top_groups);
  }
  require_number("n_group", static_cast<double>(router.groups));
  require_number("topk_group", static_cast<double>(router.top_groups));
  if (!router.sigmoid) return;
  const Index size = router.groups < 1 ? 0 : experts() / router.groups;
  if (size >= 2 && size * router.groups == experts() && router.top_groups >= 1 &&
      router.top_groups <= router.groups && router.top_k <= size * router.top_groups) {
    return;
  }
  throw InputError(text_.file(),
                   fmt::format("n_group is {} and topk_group is {}, which cannot choose {} of {} "
                               "experts from equal groups of two or more",
                               router.groups, router.top_groups, router.top_k, experts()));
}

}  // namespace qc
