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

/// Each size's keys, in the order of Size. The first that a config has counts.
constexpr auto kSizeKeys = std::to_array<std::pair<ModelSpec::Size, std::string_view>>({
    {kHidden, "hidden_size n_embd d_model"},
    {kLayers, "num_hidden_layers n_layer n_layers"},
    {kDraftLayers, "num_nextn_predict_layers num_mtp_modules"},
    {kHeads, "num_attention_heads n_head n_heads"},
    {kKeyValueHeads,
     "num_key_value_heads num_kv_heads multi_query_group_num num_attention_groups "
     "num_attention_heads n_head n_heads"},
    {kHead, "head_dim"},
    {kDenseWidth, "intermediate_size_mlp intermediate_size"},
    {kExperts, "num_experts num_local_experts n_routed_experts moe_num_experts"},
    {kTopK,
     "num_experts_per_tok num_experts_per_token experts_per_token moe_topk top_k_experts moe_top_k "
     "moe_k"},
    {kExpertWidth, "moe_intermediate_size expert_ffn_hidden_size intermediate_size"},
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

std::string_view keys_of(ModelSpec::Size which) {
  return kSizeKeys.at(static_cast<std::size_t>(which)).second;
}

bool is_set(const JsonView& flag) {
  return flag.is_boolean() && flag.boolean();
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
    sizes_.push_back({stated, is_size ? stated.integer_in(1, limits::kModelSize) : 0});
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

bool ModelSpec::is_key_of(Size which, std::string_view key) {
  return lists(keys_of(which), key);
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

}  // namespace qc
