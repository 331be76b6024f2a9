#include "references/model/model_spec.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include <fmt/core.h>

#include "references/base/limits.hpp"
#include "references/base/text.hpp"

namespace qc {
namespace {

using enum ModelSpec::Size;

constexpr Index kLargestSize = Index{1} << 24;
constexpr double kGptOssAlpha = 1.702;

/// Each size's keys, in the order of Size. The first that a config has counts.
constexpr auto kSizeKeys = std::to_array<std::pair<ModelSpec::Size, std::string_view>>({
    {kHidden, "hidden_size"},
    {kLayers, "num_hidden_layers n_layer n_layers"},
    {kDraftLayers, "num_nextn_predict_layers num_mtp_modules"},
    {kHeads, "num_attention_heads"},
    {kKeyValueHeads, "num_key_value_heads num_attention_heads"},
    {kHead, "head_dim"},
    {kDenseWidth, "intermediate_size_mlp intermediate_size"},
    {kExperts, "num_experts num_local_experts n_routed_experts moe_num_experts"},
    {kTopK,
     "num_experts_per_tok num_experts_per_token experts_per_token moe_topk top_k_experts moe_top_k "
     "moe_k"},
    {kExpertWidth, "moe_intermediate_size expert_ffn_hidden_size intermediate_size"},
    {kSharedExperts, "n_shared_experts"},
    {kSharedWidth, "shared_expert_intermediate_size intermediate_size"},
    {kAttentionStep, "full_attention_interval"},
    {kFirstDenseLayers, "first_k_dense_replace"},
    {kExpertsStepFromFirst, "moe_layer_freq"},
    {kExpertsStepFromLast, "decoder_sparse_step interleave_moe_layer_step"},
    {kKeyValueRank, "kv_lora_rank"},
    {kQueryRank, "q_lora_rank"},
    {kRotaryHead, "qk_rope_head_dim"},
    {kPlainHead, "qk_nope_head_dim"},
    {kValueHead, "v_head_dim"},
});
static_assert(std::ranges::is_sorted(kSizeKeys) &&
              kSizeKeys.size() == static_cast<std::size_t>(kValueHead) + 1);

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

std::string_view keys_of(ModelSpec::Size which) {
  return kSizeKeys.at(static_cast<std::size_t>(which)).second;
}

bool is_set(const JsonView& flag) {
  return flag.is_boolean() && flag.boolean();
}

bool is_off(const JsonView& setting) {
  if (setting.is_boolean()) return !setting.boolean();
  if (setting.is_number()) return setting.real() == 0;
  return !setting.is_text() && setting.size() == 0;
}

double number_or(const JsonView& setting, double fallback) {
  return setting.present() ? setting.real() : fallback;
}

Index positive_or(Index size, Index fallback) {
  return size > 0 ? size : fallback;
}

}  // namespace

ModelSpec::ModelSpec(const ModelConfig& config)
    : root_(config.root()),
      text_(config.text()),
      // A multimodal model may name only itself, as "qwen3_vl_moe" for "qwen3_vl_moe_text".
      id_(text_.or_else(root_)["model_type"].text_or("")),
      family_(find_family(id_)),
      multimodal_(!text_.key().empty() || has_vision()) {
  for (const auto& [which, listed] : kSizeKeys) {
    std::vector<std::string_view> keys = split(listed, ' ');
    // LongCat counts each layer twice in num_hidden_layers.
    if (which == kLayers && text_["num_layers"].present()) keys = {"num_layers"};
    const auto found = std::ranges::find_if(keys, [&](auto key) { return text_[key].present(); });
    const JsonView stated = text_[found == keys.end() ? keys.front() : *found];
    const bool is_size = stated.is_integer() && stated.integer() > 0;
    sizes_.push_back({stated, is_size ? stated.integer_in(1, kLargestSize) : 0});
  }
  // Dory saves each pair of its layers as one, and Nemotron-H may only list its layers.
  layers_ = id_ == "dory" ? size(kLayers) / 2
                          : positive_or(size(kLayers), text_["layers_block_type"].size());
  read_kinds_of_layers();
}

void ModelSpec::read_kinds_of_layers() {
  // An architecture whose layers are not known may mean something else by one of these keys.
  const auto list_of = [&](std::string_view key, bool (JsonView::*is_item)() const) {
    const JsonView list = text_[key];
    const bool fits = list.is_list() && std::ranges::all_of(list.items(), is_item);
    return fits || has_usual_layers() ? list : JsonView();
  };
  for (const std::string& type : list_of("layer_types", &JsonView::is_text).texts())
    attends_.push_back(type != "linear_attention");
  for (const std::string& type : list_of("mlp_layer_types", &JsonView::is_text).texts())
    sparse_.push_back(type != "dense");
  dense_layers_ = list_of("mlp_only_layers", &JsonView::is_integer).integers();
  std::ranges::sort(dense_layers_);
  if (const JsonView listed = list_of("moe_layers", &JsonView::is_integer); listed.is_list()) {
    sparse_.assign(layers_, false);
    for (const Index layer : listed.integers()) {
      if (layer >= 0 && layer < layers_) sparse_[layer] = true;
    }
  }
}

Index ModelSpec::required(Size which, Index most) const {
  const JsonView& first = setting(which);
  const Index count = first.integer_in(1, most);
  // Later keys of other sizes are fallbacks, not second names.
  if (which != kExperts && which != kTopK) return count;
  for (const std::string_view key : split(keys_of(which), ' ')) {
    if (const Index other = text_[key].integer_or(count); other != count)
      text_[key].reject(fmt::format("is {}, but {} is {}", other, first.key(), count));
  }
  return count;
}

Index ModelSpec::head_size() const {
  return positive_or(size(kHead), heads() == 0 ? 0 : hidden() / heads());
}

Index ModelSpec::shared_width() const {
  return setting(kSharedExperts).present() ? size(kSharedExperts) * size(kExpertWidth)
                                           : size(kSharedWidth);
}

std::vector<LinearSize> ModelSpec::attention() const {
  const Index head = head_size();
  if (heads() == 0 || head == 0) return {};
  if (!has_latent_attention()) {
    return {{"q_proj", heads() * head, hidden()},
            {"k_proj", key_value_heads() * head, hidden()},
            {"o_proj", hidden(), heads() * head}};
  }
  const Index plain = positive_or(size(kPlainHead), head);
  const Index value = positive_or(size(kValueHead), head);
  const Index queries = heads() * (plain + size(kRotaryHead));
  std::vector<LinearSize> sizes{{"kv_a_proj", size(kKeyValueRank) + size(kRotaryHead), hidden()},
                                {"kv_b_proj", heads() * (plain + value), size(kKeyValueRank)},
                                {"o_proj", hidden(), heads() * value}};
  if (const Index rank = size(kQueryRank); rank == 0) {
    sizes.push_back({"q_proj", queries, hidden()});
  } else {
    sizes.insert(sizes.end(), {{"q_a_proj", rank, hidden()}, {"q_b_proj", queries, rank}});
  }
  return sizes;
}

bool ModelSpec::ties_head() const {
  return is_set(text_.or_else(root_)["tie_word_embeddings"]);
}

bool ModelSpec::has_own_head() const {
  // Where the config is silent on tying, each architecture has a default of its own.
  const JsonView inner = text_["tie_word_embeddings"];
  const JsonView outer = root_["tie_word_embeddings"];
  if (!(inner.present() || outer.present()) || is_set(inner) || is_set(outer)) return false;
  const JsonView classes = root_["architectures"];
  return !classes.is_list() || std::ranges::all_of(classes.items(), [](const JsonView& name) {
    return name.is_text() && (name.text().ends_with("ForCausalLM") ||
                              name.text().ends_with("ForConditionalGeneration"));
  });
}

bool ModelSpec::takes_keys_for_values() const {
  return is_set(text_["attention_k_eq_v"]);
}

bool ModelSpec::uses_silu() const {
  const JsonView name = text_["hidden_act"];
  return name.is_text() && name.text() == "silu";
}

bool ModelSpec::attends_in(Index layer) const {
  if (layer < std::ssize(attends_)) return attends_[layer];
  return (layer + 1) % positive_or(size(kAttentionStep), 1) == 0;
}

bool ModelSpec::has_experts_in(Index layer) const {
  if (experts() == 0) return false;
  if (layer < std::ssize(sparse_)) return sparse_[layer];
  return layer >= size(kFirstDenseLayers) &&
         layer % positive_or(size(kExpertsStepFromFirst), 1) == 0 &&
         (layer + 1) % positive_or(size(kExpertsStepFromLast), 1) == 0 &&
         !std::ranges::binary_search(dense_layers_, layer);
}

bool ModelSpec::has_shared_experts() const {
  const SharedExpertRule rule = family_ == nullptr ? SharedExpertRule() : family_->shared;
  if (rule.by_default && rule.key.empty()) return true;
  const JsonView count =
      text_.first_of({rule.key, "n_shared_experts", "shared_expert_intermediate_size"});
  return count.is_integer() && count.integer() > 0;
}

std::optional<bool> ModelSpec::router_is_linear() const {
  if (!has_usual_layers()) return std::nullopt;
  const std::string version = root_["transformers_version"].text_or("4");
  Index major = 0;
  std::from_chars(version.data(), version.data() + version.size(), major);
  // transformers 5 gives routers a class of their own, while engines still build them as Linear.
  if (family_->router_is_linear && major >= 5) return std::nullopt;
  return family_->router_is_linear;
}

std::vector<std::string> ModelSpec::usual_modules() const {
  std::vector<std::string> modules;
  if (!has_usual_layers()) return modules;
  if (layers_ * (3 * experts() + 7) > limits::kAssumedModules) {
    setting(kLayers).reject(
        fmt::format("is {}, which with {} experts is past the limit of {} modules", layers_,
                    experts(), limits::kAssumedModules));
  }
  const auto add = [&](const std::string& block, const auto& names) {
    for (const std::string_view name : names) modules.push_back(fmt::format("{}.{}", block, name));
  };
  const char* model = text_.key().empty() ? "model" : "model.language_model";
  for (Index layer = 0; layer < layers_; ++layer) {
    const std::string prefix = fmt::format("{}.layers.{}", model, layer);
    if (attends_in(layer) && !has_latent_attention())
      add(prefix + ".self_attn", std::array{"q_proj", "k_proj", "v_proj", "o_proj"});
    const std::string block = fmt::format("{}.{}", prefix, family_->moe_block);
    if (!has_experts_in(layer)) {
      add(block, kProjections);
      continue;
    }
    for (Index expert = 0; expert < experts(); ++expert)
      add(fmt::format("{}.experts.{}", block, expert), family_->projections);
    if (const std::string_view shared = family_->shared.module; !shared.empty())
      add(fmt::format("{}.{}", block, shared), kProjections);
  }
  return modules;
}

const ModelFamily& ModelSpec::moe_family() const {
  if (family_ != nullptr && family_->has_experts()) return *family_;
  const JsonView type = text_.or_else(root_)["model_type"];
  type.reject(fmt::format("is {}, an architecture whose MoE block is not supported", type.text()));
}

Activation ModelSpec::activation() const {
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

void ModelSpec::require_only_routed_experts() const {
  const SharedExpertRule& shared = moe_family().shared;
  if (const JsonView count = text_[shared.key];
      count.present() ? !is_off(count) : shared.by_default) {
    throw InputError(text_.file(),
                     fmt::format("this {} model has shared experts, which are not supported", id_));
  }
  require_no_other_keys(Part::kBlock, {"moe_intermediate_size"});
}

const RouterRule& ModelSpec::router_rule() const {
  if (const std::optional<RouterRule>& rule = moe_family().router) return *rule;
  throw InputError(text_.file(), fmt::format("the router of {} is not supported; give topk_ids and "
                                             "topk_weights in the input",
                                             id_));
}

Router ModelSpec::router() const {
  const RouterRule& rule = router_rule();
  const std::string scoring = text_[rule.scoring_key].text_or(std::string(rule.scoring));
  require(scoring == "softmax" || scoring == "sigmoid", text_[rule.scoring_key]);
  require_text("scoring_func", scoring);
  require_text("topk_method", rule.choice_bias.empty() ? "greedy" : "noaux_tc");

  Router router{.top_k = required(kTopK, required(kExperts, kLargestSize)),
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

std::string_view ModelSpec::choice_bias() const {
  const RouterRule& rule = router_rule();
  return text_[rule.choice_bias_key].boolean_or(true) ? rule.choice_bias : "";
}

ModelSpec::Part ModelSpec::part_of(std::string_view key) const {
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

void ModelSpec::require_no_other_keys(Part part, const std::vector<std::string_view>& read) const {
  for (const std::string& key : text_.keys()) {
    if (part_of(key) != part || lists(keys_of(kExperts), key) || lists(keys_of(kTopK), key))
      continue;
    require(std::ranges::count(read, key) != 0 || is_off(text_[key]), text_[key]);
  }
}

void ModelSpec::require(bool understood, const JsonView& setting) const {
  if (understood) return;
  setting.reject(
      fmt::format("may change the MoE block, in a way that is not supported for {}", id_));
}

void ModelSpec::require_text(std::string_view key, std::string_view computed) const {
  require(!text_[key].present() || text_[key].text() == computed, text_[key]);
}

void ModelSpec::require_number(std::string_view key, double computed) const {
  require(number_or(text_[key], computed) == computed, text_[key]);
}

bool ModelSpec::renormalizes(const RouterRule& rule) const {
  using enum RouterRule::Renormalize;
  const bool usual = rule.renormalize == kAlways || rule.renormalize == kByDefault;
  const bool optional = rule.renormalize == kByDefault || rule.renormalize == kIfAsked;
  const JsonView asked = text_["norm_topk_prob"];
  require(optional || asked.boolean_or(usual) == usual, asked);
  return asked.boolean_or(usual);
}

void ModelSpec::read_groups(const RouterRule& rule, Router& router) const {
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
