#include "references/model/layer_plan.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "references/base/limits.hpp"
#include "references/base/text.hpp"

namespace qc {
namespace {

using enum ModelSpec::Size;

/// The keys that the plan reads beside ModelSpec's. Of each list, the first that is there counts.
constexpr std::string_view kFirstDenseWidthKeys =
    "dense_intermediate_size first_dense_intermediate_size mlp_only_intermediate_size";
constexpr std::string_view kOtherDenseWidthKeys = "ffn_hidden_size ffn_dim n_inner d_ff";
constexpr std::string_view kSharedCountKeys =
    "n_shared_experts num_shared_experts moe_num_shared_experts num_shared_expert";
/// The keys of the width of all shared experts. The next is the key of the width of each.
constexpr std::string_view kSharedWidthKeys =
    "shared_expert_intermediate_size shared_experts_intermediate_size shared_intermediate_size "
    "share_expert_dim share_expert_dims";
constexpr std::string_view kEachSharedWidthKey = "moe_shared_expert_intermediate_size";
constexpr std::string_view kLatentWidthKeys =
    "moe_latent_size routed_expert_hidden_size moe_hidden_size";

Index size_in(const JsonView& value) {
  return value.is_integer() && value.integer() <= limits::kModelSize
             ? std::max<Index>(value.integer(), 0)
             : 0;
}

/// Reads the settings of one layer.
class LayerReader {
 public:
  LayerReader(const ModelSpec& spec, std::set<std::string>& not_understood)
      : spec_(spec), settings_(spec.settings()), not_understood_(not_understood) {
    const JsonView pattern = settings_["hybrid_override_pattern"];
    if (pattern.is_text()) pattern_ = pattern.text();
    single_blocks_ = !pattern_.empty() || settings_["mlp_hidden_act"].present() ||
                     std::ranges::any_of(list("layers_block_type"), [](const JsonView& type) {
                       return type.is_text() && lists("moe mlp", type.text());
                     });
  }

  bool has_single_blocks() const { return single_blocks_; }

  LayerPlan read(Index layer) {
    layer_ = layer;
    plan_ = {};
    const std::string kind = kind_of_layer();
    if (lists("mamba linear_attention conv", kind)) {
      add_recurrent(kind);
    } else if (mentions(kind, "attention") || kind.starts_with("hybrid")) {
      add_attention(mentions(kind, "sliding") || size("hybrid_layer_pattern") == 1);
      // Falcon-H1 runs Mamba beside attention in each layer.
      if (size("mamba_d_ssm") > 0) add_recurrent("mamba");
    } else if (!lists("moe mlp", kind)) {
      not_understood_.insert("the kind of layer " + compact(kind));
    }
    if (single_blocks_ ? kind == "moe" : has_experts()) {
      add_experts();
    } else if (!single_blocks_ || kind == "mlp") {
      add_feed_forward(Block::kDense, dense_width(), spec_.hidden());
    }
    return std::move(plan_);
  }

 private:
  const std::vector<JsonView>& list(std::string_view key) {
    const auto [found, is_new] = lists_.try_emplace(key);
    if (is_new && settings_[key].is_list()) found->second = settings_[key].items();
    return found->second;
  }

  /// The first of `keys` that has a size, or a list of them with one for this layer. Else 0.
  Index size(std::string_view keys) {
    for (const std::string_view key : split(keys, ' ')) {
      const std::vector<JsonView>& each = list(key);
      const Index found = size_in(layer_ < std::ssize(each) ? each[layer_] : settings_[key]);
      if (found > 0) return found;
    }
    return 0;
  }

  /// Whether a list of layers, or a text such as "3,4,5", has this one. Nothing if there is none.
  std::optional<bool> is_listed(const JsonView& layers, Index first = 0) {
    if (!layers.is_text() && !layers.is_list()) return std::nullopt;
    const auto [found, is_new] = numbers_.try_emplace(layers.key());
    if (is_new && layers.is_text()) {
      const std::string text = layers.text();
      for (const std::string_view number : split(text, ',')) found->second.emplace(number);
    } else if (is_new) {
      for (const JsonView& item : layers.items())
        found->second.insert(std::to_string(size_in(item)));
    }
    return found->second.contains(std::to_string(layer_ + first));
  }

  std::string kind_of_layer() {
    if (layer_ < std::ssize(pattern_)) {
      static const std::map<char, std::string> kinds{
          {'M', "mamba"}, {'*', "attention"}, {'-', "mlp"}, {'E', "moe"}};
      const auto kind = kinds.find(pattern_[layer_]);
      return kind == kinds.end() ? pattern_.substr(layer_, 1) : kind->second;
    }
    for (const std::string_view key : {"layers_block_type", "layer_types"}) {
      const std::vector<JsonView>& types = list(key);
      if (layer_ < std::ssize(types) && types[layer_].is_text()) return types[layer_].text();
    }
    std::optional<bool> attends =
        is_listed(settings_.first_of({"attn_layer_indices", "full_attn_idxs"}));
    if (const JsonView linear = settings_["linear_attn_config"]; linear.is_object())
      attends = is_listed(linear["full_attn_layers"], 1);
    if (const Index period = size("attn_layer_period"); period > 0)
      attends = layer_ % period == size("attn_layer_offset");
    if (attends.value_or(spec_.attends_in(layer_))) return "attention";
    return settings_["full_attn_idxs"].present() ? "conv" : "linear_attention";
  }

  bool has_experts() {
    if (!spec_.has_experts_in(layer_)) return false;
    if (!list("mlp_layer_types").empty()) return true;
    if (!list("moe_layer_freq").empty()) return size("moe_layer_freq") > 0;
    if (const auto listed = is_listed(settings_["moe_layers_enum"])) return *listed;
    if (const Index period = size("expert_layer_period"); period > 0)
      return layer_ % period == size("expert_layer_offset");
    const auto is_off = [&](std::string_view key) {
      return settings_[key].is_boolean() && !settings_[key].boolean();
    };
    return layer_ >= size("num_dense_layers num_dense_blocks moe_layer_start_index") &&
           !is_off("enable_moe_block") && !is_off("is_moe");
  }

  void add(Block block, std::string_view name, Index outputs, Index inputs) {
    plan_.linears.push_back({block, name, outputs, inputs});
  }

  void add_heads(std::string_view noun, Index count, bool may_be_copied = false) {
    if (count > 0) plan_.heads.push_back({noun, count, may_be_copied});
  }

  void add_attention(bool slides) {
    const auto own = [&](std::string_view sliding_keys, std::string_view full_keys, Index usual) {
      return positive_or(size(slides ? sliding_keys : full_keys), usual);
    };
    const Index heads =
        positive_or(size("num_attention_heads_per_layer"),
                    own("swa_num_attention_heads num_sliding_attention_heads", "", spec_.heads()));
    const Index head =
        own("swa_head_dim", "global_head_dim",
            positive_or(size("head_dim attention_head_dim kv_channels"), spec_.head_size()));
    const Index value = own("swa_v_head_dim", "", positive_or(spec_.size(kValueHead), head));
    add_heads("attention heads", heads);
    if (const Index groups = size("o_groups"); groups > 0) {
      // DeepSeek-V4 projects each group of heads to a low rank by itself.
      add_heads("groups of heads", groups);
      add(Block::kAttention, "q_b_proj", heads * head, spec_.size(kQueryRank));
      add(Block::kAttention, "o_b_proj", spec_.hidden(), groups * size("o_lora_rank"));
    } else if (spec_.has_latent_attention()) {
      add_latent_attention(heads, positive_or(spec_.size(kPlainHead), head), value);
    } else {
      const Index shared =
          own("swa_num_key_value_heads", "num_global_key_value_heads", spec_.key_value_heads());
      add_heads("key-value heads", shared, true);
      add_projections(Block::kAttention, heads * head, shared * head, shared * value,
                      heads * value);
      // Gemma's last layers borrow their keys and values, and some take the keys for the values.
      const Index borrowers = size("num_kv_shared_layers");
      const bool borrows = borrowers > 0 && layer_ >= spec_.layers() - borrowers;
      std::erase_if(plan_.linears, [&](const PlannedLinear& linear) {
        return (linear.name == "k_proj" && borrows) ||
               (linear.name == "v_proj" && (borrows || (!slides && spec_.takes_keys_for_values())));
      });
    }
  }

  void add_projections(Block block, Index queries, Index keys, Index values, Index outputs) {
    add(block, "q_proj", queries, spec_.hidden());
    add(block, "k_proj", keys, spec_.hidden());
    add(block, "v_proj", values, spec_.hidden());
    add(block, "o_proj", spec_.hidden(), outputs);
  }

  void add_latent_attention(Index heads, Index plain, Index value) {
    const Index queries = heads * (plain + spec_.size(kRotaryHead));
    const Index rank = spec_.size(kQueryRank);
    add(Block::kAttention, rank > 0 ? "q_b_proj" : "q_proj", queries,
        positive_or(rank, spec_.hidden()));
    add(Block::kAttention, "kv_b_proj", heads * (plain + value), spec_.size(kKeyValueRank));
    add(Block::kAttention, "o_proj", spec_.hidden(), heads * value);
  }

  void add_recurrent(std::string_view kind) {
    const Index hidden = spec_.hidden();
    const JsonView nested = settings_["linear_attn_config"];
    if (kind == "conv") {
      plan_.recurrent_block = "conv";
      add(Block::kRecurrent, "out_proj", hidden, hidden);
    } else if (const Index heads = size("linear_num_value_heads"); heads > 0) {
      plan_.recurrent_block = "linear_attn";
      const Index key_heads = size("linear_num_key_heads");
      const Index values = heads * size("linear_value_head_dim");
      add_heads("value heads of linear attention", heads);
      add_heads("key heads of linear attention", key_heads);
      add(Block::kRecurrent, "in_proj_qkv", 2 * key_heads * size("linear_key_head_dim") + values,
          hidden);
      add(Block::kRecurrent, "in_proj_z", values, hidden);
      add(Block::kRecurrent, "out_proj", hidden, values);
    } else if (const Index mamba = size("mamba_num_heads mamba_n_heads n_mamba_heads");
               mamba > 0 || size("mamba_expand") > 0) {
      plan_.recurrent_block = "mamba";
      add_heads("Mamba heads", mamba);
      add_heads("Mamba groups", size("mamba_n_groups mamba_ngroups n_groups"), true);
      add(Block::kRecurrent, "out_proj", hidden,
          positive_or(mamba * size("mamba_head_dim mamba_d_head"), hidden * size("mamba_expand")));
    } else {
      // The rest have attention's projections, with as many keys and values as queries.
      plan_.recurrent_block = "self_attn";
      const auto own = [&](std::string_view key, Index usual) {
        const Index inner = nested.is_object() ? size_in(nested[key]) : 0;
        return positive_or(inner,
                           positive_or(size_in(settings_["linear_" + std::string(key)]), usual));
      };
      const Index count = own("num_heads", spec_.heads());
      const Index width = count * own("head_dim", spec_.head_size());
      add_heads("heads of linear attention", count);
      add_projections(Block::kRecurrent, width, width, width, width);
    }
  }

  Index dense_width() {
    // The first Qwen counts gate and up together.
    if (spec_.id() == "qwen") return spec_.size(kDenseWidth) / 2;
    // LFM2 derives its width from the one that it states, by a rule of its own.
    if (const JsonView derived = settings_["block_auto_adjust_ff_dim"];
        derived.is_boolean() && derived.boolean())
      return 0;
    return positive_or(
        size(kFirstDenseWidthKeys),
        positive_or(size("intermediate_size_mlp intermediate_size"), size(kOtherDenseWidthKeys)));
  }

  void add_feed_forward(Block block, Index width, Index ends) {
    const JsonView activation = settings_["hidden_act"];
    const bool is_plain =
        single_blocks_ || (activation.is_text() && lists("relu2 xielu", activation.text()));
    if (!is_plain) add(block, "gate_proj", width, ends);
    add(block, "up_proj", width, ends);
    add(block, "down_proj", ends, width);
  }

  void add_experts() {
    const Index hidden = spec_.hidden();
    const Index width = positive_or(size("moe_intermediate_size"), spec_.size(kExpertWidth));
    add_feed_forward(Block::kExpert, width, positive_or(size(kLatentWidthKeys), hidden));
    const Index count = positive_or(size(kSharedCountKeys), spec_.has_shared_experts() ? 1 : 0);
    const Index shared =
        positive_or(size(kSharedWidthKeys), count * positive_or(size(kEachSharedWidthKey), width));
    if (shared > 0) add_feed_forward(Block::kShared, shared, hidden);
    // Gemma 4 and LongCat keep a dense block beside the experts.
    if (settings_["enable_moe_block"].present() || size("expert_ffn_hidden_size") > 0)
      add_feed_forward(Block::kDense, dense_width(), hidden);
  }

  const ModelSpec& spec_;
  const JsonView& settings_;
  std::set<std::string>& not_understood_;
  std::string pattern_;
  bool single_blocks_ = false;
  /// Lists are taken apart once, so that the work grows with the layers and not with their square.
  std::map<std::string_view, std::vector<JsonView>> lists_;
  std::map<std::string, std::set<std::string>> numbers_;
  Index layer_ = 0;
  LayerPlan plan_;
};

/// Whether a key is named like the width of a feed-forward block, and is not read.
bool is_unread_width(std::string_view key) {
  const bool is_width = (mentions(key, "intermediate") || mentions(key, "ffn") ||
                         mentions(key, "expert") || mentions(key, "mlp")) &&
                        (key.ends_with("_size") || key.ends_with("_dim"));
  const bool of_another_part = std::ranges::any_of(split(key, '_'), [](std::string_view word) {
    return lists("mtp vision audio projector parallel chunk router gate", word);
  });
  return is_width && !of_another_part && !ModelSpec::is_key_of(kDenseWidth, key) &&
         !ModelSpec::is_key_of(kExpertWidth, key) &&
         std::ranges::none_of(std::array{kFirstDenseWidthKeys, kOtherDenseWidthKeys,
                                         kSharedWidthKeys, kEachSharedWidthKey, kLatentWidthKeys},
                              [&](std::string_view keys) { return lists(keys, key); });
}

}  // namespace

bool LayerPlan::has(Block block) const {
  return std::ranges::count(linears, block, &PlannedLinear::block) != 0;
}

const PlannedLinear* LayerPlan::find(Block block, std::string_view name) const {
  const auto found = std::ranges::find_if(linears, [&](const PlannedLinear& linear) {
    return linear.block == block && linear.name == name;
  });
  return found == linears.end() ? nullptr : &*found;
}

ModelPlan::ModelPlan(const ModelSpec& spec, Index assumed_layers) {
  const Index count = positive_or(spec.layers(), assumed_layers);
  if (count > limits::kAssumedModules / kUsualProjections) return;
  std::set<std::string> unknown;
  LayerReader reader(spec, unknown);
  has_single_blocks = reader.has_single_blocks();
  for (Index layer = 0; layer < count; ++layer) layers.push_back(reader.read(layer));
  for (const std::string& key : spec.settings().keys()) {
    if (size_in(spec.settings()[key]) > 0 && is_unread_width(key)) unknown.insert(compact(key));
  }
  // These hold sizes under keys of their own.
  for (const char* key : {"block_configs", "ffn_config", "moe_config", "attn_config"}) {
    if (spec.settings()[key].present()) unknown.insert(compact(key));
  }
  const bool routes = spec.size(kTopK) > 0 || size_in(spec.settings()["moe_intermediate_size"]) > 0;
  if (routes && spec.experts() == 0 && !spec.setting(kExperts).is_integer())
    unknown.insert("experts that the config does not count");
  not_understood.assign(unknown.begin(), unknown.end());
}

}  // namespace qc
