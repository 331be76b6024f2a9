#include "suites/tools/audit/assumed_modules.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <set>

#include <fmt/core.h>

#include "references/base/text.hpp"
#include "suites/tools/audit/module_names.hpp"

namespace qc::audit {
namespace {

bool is_about_text(const Entry& entry) {
  return place_of(entry.text, {}).region == Region::kText;
}

/// The names in an entry, whatever its syntax.
std::vector<std::string> words_of(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '_'; }, ' ');
  const std::vector<std::string_view> words = split(text, ' ');
  return {words.begin(), words.end()};
}

class Naming {
 public:
  Naming(const ModelSpec& architecture, const ModelPlan& plan, const ModuleSelection& selection)
      : single_blocks_(plan.has_single_blocks),
        stack_(plan.has_single_blocks         ? "backbone.layers"
               : architecture.is_multimodal() ? "model.language_model.layers"
                                              : "model.layers") {
    if (architecture.has_usual_layers()) family_ = architecture.family();
    bool has_stack = false;
    for (const Entry& entry : selection.entries) {
      if (!is_about_text(entry)) continue;
      for (std::string& word : words_of(entry.text)) words_.insert(std::move(word));
      has_stack = has_stack || take_stack_from(entry.text);
    }
    // DeepSeek's and Mistral's own code has no prefix, and names of its own.
    own_names_ = stack_ == "layers";
    if (own_names_) family_ = nullptr;
  }

  std::string layer(Index number) const { return fmt::format("{}.{}", stack_, number); }

  std::string block(Block block, const LayerPlan& layer) const {
    if (single_blocks_ && block != Block::kExpert && block != Block::kShared) return "mixer";
    if (block == Block::kAttention ||
        (block == Block::kRecurrent && layer.recurrent_block == "self_attn"))
      return std::string(family_ != nullptr ? "self_attn"
                                            : pick("self_attn attn attention self_attention"));
    if (block == Block::kRecurrent) return std::string(layer.recurrent_block);
    if (block == Block::kDense)
      return std::string(family_ != nullptr ? family_->moe_block : pick("mlp feed_forward ffn"));
    const std::string_view shared =
        family_ != nullptr && !family_->shared.module.empty()
            ? family_->shared.module
            : pick("shared_experts shared_expert share_expert shared_mlp");
    return moe_block(layer) + std::string(block == Block::kExpert ? "experts" : shared);
  }

  std::string_view projection(const PlannedLinear& linear) const {
    const bool numbered = family_ != nullptr ? family_->projections == kMixtralProjections
                                             : words_.contains("w1") || words_.contains("w2");
    const bool is_renamed = own_names_ || (numbered && linear.block == Block::kExpert);
    return is_renamed ? publishers_name(linear.name) : linear.name;
  }

 private:
  /// The name of the MoE block and a dot. Empty where the experts lie directly in the layer.
  std::string moe_block(const LayerPlan& layer) const {
    if (single_blocks_) return "mixer.";
    if (family_ != nullptr) return fmt::format("{}.", family_->moe_block);
    if (layer.has(Block::kDense) || (own_names_ && words_.contains("attention"))) return "";
    return fmt::format("{}.", pick("block_sparse_moe moe ffn feed_forward", "mlp"));
  }

  /// The first of `names` that an entry has. If none has, `usual`, or else the first.
  std::string_view pick(std::string_view names, std::string_view usual = "") const {
    const std::vector<std::string_view> all = split(names, ' ');
    const auto used = std::ranges::find_if(all, [&](auto name) { return words_.contains(name); });
    if (used != all.end()) return *used;
    return usual.empty() ? all.front() : usual;
  }

  /// Takes the stack's name from an entry that starts with a whole layer's. False for any other.
  bool take_stack_from(std::string_view entry) {
    constexpr std::string_view kLayers = "layers";
    const std::string_view stack = entry.substr(0, entry.find(kLayers) + kLayers.size());
    if (!layer_of(entry) || stack.find_first_of(R"(*?[(\:)") != std::string_view::npos)
      return false;
    // Some methods take any part of a name, so a lack of a prefix says little by itself.
    if (stack == kLayers &&
        (entry.find("self_attn") != std::string_view::npos ||
         entry.find(".mlp") != std::string_view::npos || std::ranges::count(entry, '.') < 3))
      return false;
    if (last_segment(stack) != kLayers || stack.starts_with('.')) return false;
    stack_ = stack;
    return true;
  }

  bool single_blocks_;
  std::string stack_;
  /// Null unless its layers are the usual ones.
  const ModelFamily* family_ = nullptr;
  bool own_names_ = false;
  std::set<std::string, std::less<>> words_;
};

/// Which block an entry speaks of, by the narrowest word in it. Nothing if it has no such word.
std::optional<Block> block_in(std::string_view entry) {
  constexpr auto kWords = std::to_array<std::pair<std::string_view, Block>>({
      {"share", Block::kShared},
      {"expert", Block::kExpert},
      {"moe", Block::kExpert},
      {"linear_attn", Block::kRecurrent},
      {"mamba", Block::kRecurrent},
      {"in_proj", Block::kRecurrent},
      {"att", Block::kAttention},
      {"mlp", Block::kDense},
      {"ffn", Block::kDense},
      {"feed", Block::kDense},
  });
  for (const auto& [word, block] : kWords) {
    if (entry.find(word) != std::string_view::npos) return block;
  }
  return std::nullopt;
}

/// Whether it names something that no plan lists, because ranks do not split it.
bool names_no_projection(const Entry& entry) {
  const std::vector<std::string> words = words_of(entry.text);
  return !is_about_text(entry) || std::ranges::any_of(words, [](const std::string& word) {
    return word == "gate" || word == "output" || word.ends_with("_gate") ||
           std::ranges::any_of(split("norm emb head rout conv index bias merge latent", ' '),
                               [&](auto part) { return word.find(part) != std::string::npos; });
  });
}

}  // namespace

std::vector<std::string> assumed_modules(const ModelSpec& architecture, const ModelPlan& plan,
                                         const ModuleSelection& selection) {
  const Index experts = architecture.experts();
  if (architecture.layers() * (3 * experts + ModelPlan::kUsualProjections) >
      limits::kAssumedModules) {
    architecture.setting(ModelSpec::Size::kLayers)
        .reject(fmt::format("is {}, which with {} experts is past the limit of {} modules",
                            architecture.layers(), experts, limits::kAssumedModules));
  }
  const Naming naming(architecture, plan, selection);
  std::vector<std::string> modules;
  for (Index number = 0; const LayerPlan& layer : plan.layers) {
    const std::string prefix = naming.layer(number++);
    for (const PlannedLinear& linear : layer.linears) {
      const std::string block = fmt::format("{}.{}", prefix, naming.block(linear.block, layer));
      const std::string_view name = naming.projection(linear);
      if (linear.block != Block::kExpert) modules.push_back(fmt::format("{}.{}", block, name));
      for (Index expert = 0; linear.block == Block::kExpert && expert < experts; ++expert)
        modules.push_back(fmt::format("{}.{}.{}", block, expert, name));
    }
  }
  return modules;
}

const Entry* entry_with_other_names(const ModuleSelection& selection, Block block) {
  const Entry* found = nullptr;
  for (const Entry& entry : selection.entries) {
    const std::optional<Block> meant = block_in(entry.text);
    // An entry that does match shows that the assumed names are right.
    if (entry.uses > 0 && meant == block) return nullptr;
    if (found == nullptr && entry.uses == 0 && meant.value_or(block) == block &&
        !names_no_projection(entry))
      found = &entry;
  }
  return found;
}

}  // namespace qc::audit
