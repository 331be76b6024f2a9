#include "suites/tools/audit/architecture.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include <fmt/core.h>

#include "references/base/limits.hpp"

namespace qc::audit {

using Projections = std::array<std::string_view, 3>;

/// Architectures whose modules are named and built alike.
struct Family {
  std::vector<std::string_view> model_types;
  bool router_is_linear = true;
  /// Empty if there is none.
  std::string_view shared_expert;
  std::string_view block = "mlp";
  Projections expert_projections{"gate_proj", "up_proj", "down_proj"};
};

namespace {

constexpr Index kLargestSize = Index{1} << 24;
constexpr Projections kProjections{"gate_proj", "up_proj", "down_proj"};

const Family* family_of(std::string_view model_type) {
  static const std::vector<Family> families{
      {{"llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3", "granite", "olmo2",
        "cohere", "qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_5", "qwen3_moe", "qwen3_vl_moe",
        "olmoe"}},
      {{"qwen2_moe", "qwen3_next"}, true, "shared_expert"},
      {{"qwen3_5_moe"}, false, "shared_expert"},
      {{"mixtral", "minimax_m2"}, true, "", "block_sparse_moe", {"w1", "w3", "w2"}},
      {{"llama4"}, true, "shared_expert", "feed_forward"},
      {{"deepseek_v2", "deepseek_v3", "deepseek_v32", "kimi_k2", "glm4_moe", "glm4v_moe"},
       false,
       "shared_experts"},
      {{"gpt_oss"}, false},
  };
  if (constexpr std::string_view kText = "_text"; model_type.ends_with(kText)) {
    model_type.remove_suffix(kText.size());
  }
  for (const Family& family : families) {
    if (std::ranges::count(family.model_types, model_type) != 0) return &family;
  }
  return nullptr;
}

/// Some architectures give a list, with a size for each layer, and that states no one size.
Index size_or_zero(const JsonView& size) {
  return size.is_integer() && size.integer() > 0 ? size.integer_in(1, kLargestSize) : 0;
}

Index size_in(const JsonView& config, std::initializer_list<std::string_view> keys) {
  return size_or_zero(config.first_of(keys));
}

bool is_set(const JsonView& flag) {
  return flag.is_boolean() && flag.boolean();
}

Index major_of(const std::string& version) {
  Index major = 0;
  std::from_chars(version.data(), version.data() + version.size(), major);
  return major;
}

/// LongCat counts each layer twice in num_hidden_layers, and Nemotron-H may only list its layers.
Index layer_count_in(const JsonView& text) {
  const Index stated = size_in(text, {"num_layers", "num_hidden_layers", "n_layer", "n_layers"});
  // Dory saves each pair of its layers as one.
  if (text["model_type"].text_or("") == "dory") return stated / 2;
  return stated > 0 ? stated : text["layers_block_type"].size();
}

/// Where the config is silent on tying, each architecture has a default of its own.
bool states_own_head(const ModelConfig& config) {
  const JsonView inner = config.text()["tie_word_embeddings"];
  const JsonView outer = config.root()["tie_word_embeddings"];
  if (!(inner.present() || outer.present()) || is_set(inner) || is_set(outer)) return false;
  const JsonView classes = config.root()["architectures"];
  return !classes.is_list() || std::ranges::all_of(classes.items(), [](const JsonView& name) {
    return name.is_text() && (name.text().ends_with("ForCausalLM") ||
                              name.text().ends_with("ForConditionalGeneration"));
  });
}

}  // namespace

Architecture::Architecture(const ModelConfig& config)
    : text_(config.text()),
      id_(text_["model_type"].text_or(config.root()["model_type"].text_or(""))),
      family_(family_of(id_)),
      hidden_(size_in(text_, {"hidden_size"})),
      heads_(size_in(text_, {"num_attention_heads"})),
      key_value_heads_(size_in(text_, {"num_key_value_heads", "num_attention_heads"})),
      experts_(std::max(size_or_zero(expert_count_in(text_)), size_in(text_, {"moe_num_experts"}))),
      draft_layers_{layer_count_in(text_),
                    size_in(text_, {"num_nextn_predict_layers", "num_mtp_modules"})},
      ties_head_(is_set(text_.or_else(config.root())["tie_word_embeddings"])),
      has_own_head_(states_own_head(config)),
      multimodal_(!text_.key().empty() || config.root()["vision_config"].present()),
      saved_by_transformers_5_(major_of(config.root()["transformers_version"].text_or("4")) >= 5) {
  if (family_ == nullptr) return;
  dense_layers_ = text_["mlp_only_layers"].integers();
  std::ranges::sort(dense_layers_);
  layer_types_ = text_["layer_types"].texts();
  feed_forward_types_ = text_["mlp_layer_types"].texts();
  // Llama 4 lists the layers that are not dense.
  if (const JsonView listed = text_["moe_layers"]; listed.is_list()) {
    feed_forward_types_.assign(std::min(layers(), limits::kAssumedModules), "dense");
    for (const Index layer : listed.integers()) {
      if (layer >= 0 && layer < std::ssize(feed_forward_types_))
        feed_forward_types_[layer] = "sparse";
    }
  }
}

std::optional<bool> Architecture::router_is_linear() const {
  if (!is_known()) return std::nullopt;
  // transformers 5 gives routers a class of their own, while engines still build them as Linear.
  if (family_->router_is_linear && saved_by_transformers_5_) return std::nullopt;
  return family_->router_is_linear;
}

bool Architecture::takes_keys_for_values() const {
  return is_set(text_["attention_k_eq_v"]);
}

bool Architecture::uses_silu() const {
  const JsonView name = text_["hidden_act"];
  return name.is_text() && name.text() == "silu";
}

bool Architecture::attends_in(Index layer) const {
  if (layer < std::ssize(layer_types_)) return layer_types_[layer] != "linear_attention";
  return (layer + 1) % std::max<Index>(1, size_in(text_, {"full_attention_interval"})) == 0;
}

std::string_view Architecture::shared_expert() const {
  const JsonView size = text_.first_of({"n_shared_experts", "shared_expert_intermediate_size"});
  const bool always = id_.starts_with("llama4");
  return always || size_or_zero(size) > 0 ? family_->shared_expert : "";
}

std::string_view Architecture::feed_forward_block() const {
  return family_->block;
}

bool Architecture::has_experts_in(Index layer) const {
  if (layer < std::ssize(feed_forward_types_))
    return experts_ > 0 && feed_forward_types_[layer] != "dense";
  if (layer % std::max<Index>(1, size_in(text_, {"moe_layer_freq"})) != 0) return false;
  const Index step =
      std::max<Index>(1, size_in(text_, {"decoder_sparse_step", "interleave_moe_layer_step"}));
  return experts_ > 0 && layer >= size_in(text_, {"first_k_dense_replace"}) &&
         (layer + 1) % step == 0 && !std::ranges::binary_search(dense_layers_, layer);
}

void Architecture::add_layer(const std::string& prefix, Index layer,
                             std::vector<std::string>& modules) const {
  if (attends_in(layer) && !has_latent_attention()) {
    for (const char* name : {"q_proj", "k_proj", "v_proj", "o_proj"}) {
      modules.push_back(fmt::format("{}.self_attn.{}", prefix, name));
    }
  }
  const auto add_block = [&](const std::string& block, const Projections& projections) {
    for (const std::string_view name : projections)
      modules.push_back(block + "." + std::string(name));
  };
  const std::string block = fmt::format("{}.{}", prefix, family_->block);
  if (!has_experts_in(layer)) {
    add_block(block, kProjections);
    return;
  }
  for (Index expert = 0; expert < experts_; ++expert) {
    add_block(fmt::format("{}.experts.{}", block, expert), family_->expert_projections);
  }
  if (!family_->shared_expert.empty()) {
    add_block(fmt::format("{}.{}", block, family_->shared_expert), kProjections);
  }
}

std::vector<std::string> Architecture::usual_modules() const {
  std::vector<std::string> modules;
  const Index layers = draft_layers_.first;
  if (!is_known()) return modules;
  if (layers * (3 * experts_ + 7) > limits::kAssumedModules) {
    text_["num_hidden_layers"].reject(
        fmt::format("is {}, which with {} experts is past the limit of {} modules", layers,
                    experts_, limits::kAssumedModules));
  }
  const char* model = text_.key().empty() ? "model" : "model.language_model";
  for (Index layer = 0; layer < layers; ++layer) {
    add_layer(fmt::format("{}.layers.{}", model, layer), layer, modules);
  }
  return modules;
}

Index Architecture::feed_forward_width(const std::string& module, const Place& place) const {
  const Index expert = size_in(text_, {"moe_intermediate_size", "intermediate_size"});
  if (place.of_experts) return expert;
  if (module.find(".shared_expert") == std::string::npos) {
    return size_in(text_, {"intermediate_size_mlp", "intermediate_size"});
  }
  const JsonView count = text_["n_shared_experts"];
  if (count.present()) return expert * size_in(text_, {"n_shared_experts"});
  return size_in(text_, {"shared_expert_intermediate_size", "intermediate_size"});
}

std::optional<MatrixSize> Architecture::usual_size(const std::string& module,
                                                   const Place& place) const {
  if (!is_known() || place.role != Role::kProjection || place.region != Region::kText ||
      place.parts != 1 || heads_ == 0) {
    return std::nullopt;
  }
  Index width = 0;
  if (module.find(".self_attn.") == std::string::npos) {
    width = feed_forward_width(module, place);
  } else if (!has_latent_attention()) {
    const Index stated = size_in(text_, {"head_dim"});
    width = (stated > 0 ? stated : hidden_ / heads_) *
            (place.split == Split::kKeyValueHeads ? key_value_heads_ : heads_);
  }
  if (width == 0 || hidden_ == 0) return std::nullopt;
  return place.split == Split::kInputs ? MatrixSize{hidden_, width} : MatrixSize{width, hidden_};
}

}  // namespace qc::audit
