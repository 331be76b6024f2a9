#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "references/formats/model_config.hpp"
#include "references/model/families.hpp"
#include "references/model/modules.hpp"

namespace qc {

/// The size, or the fallback where the config gives none.
constexpr Index positive_or(Index size, Index fallback) {
  return size > 0 ? size : fallback;
}

/// The structure of a language model, from its config and its row of the table of families. Nothing
/// else but its BlockSpec reads those keys of a config. All failures are InputErrors.
class ModelSpec {
 public:
  /// A number that architectures keep under different keys.
  enum class Size {
    kHidden,
    kLayers,
    kDraftLayers,
    kHeads,
    kKeyValueHeads,
    kHead,
    kDenseWidth,
    kExperts,
    kTopK,
    kExpertWidth,
    /// Which layers have attention, and which have experts.
    kAttentionStep,
    kFirstDenseLayers,
    kExpertsStepFromFirst,
    kExpertsStepFromLast,
    /// Of latent attention: its two ranks, and the parts of a head.
    kKeyValueRank,
    kQueryRank,
    kRotaryHead,
    kPlainHead,
    kValueHead,
  };

  explicit ModelSpec(const ModelConfig& config);

  /// The language model's `model_type`.
  const std::string& id() const { return id_; }
  /// Null if the architecture is not in the table.
  const ModelFamily* family() const { return family_; }
  bool has_usual_layers() const { return family_ != nullptr && family_->usual_layers; }

  /// The language model's settings. They are for BlockSpec, which reads the rest of a MoE block's.
  const JsonView& settings() const { return text_; }
  static bool is_key_of(Size which, std::string_view key);

  /// 0 unless the config gives one positive integer. Some give a list, with one for each layer.
  Index size(Size which) const { return sizes_[static_cast<std::size_t>(which)].value; }
  /// Throws unless it is from 1 to `most`, and for experts and top-k, alike under each of its keys.
  Index required(Size which, Index most) const;
  /// Where the config gives it, or would.
  const JsonView& setting(Size which) const {
    return sizes_[static_cast<std::size_t>(which)].setting;
  }
  Index hidden() const { return size(Size::kHidden); }
  Index heads() const { return size(Size::kHeads); }
  Index key_value_heads() const { return size(Size::kKeyValueHeads); }
  Index experts() const { return size(Size::kExperts); }
  Index layers() const { return layers_; }
  Range draft_layers() const { return {layers_, size(Size::kDraftLayers)}; }
  Index head_size() const;

  bool has_vision() const { return root_["vision_config"].present(); }
  bool is_multimodal() const { return multimodal_; }
  bool ties_head() const;
  /// The config says that the model has an output head with weights of its own.
  bool has_own_head() const;
  /// Neural architecture search leaves out blocks, and whole layers.
  bool may_skip_blocks() const { return text_["block_configs"].present(); }
  bool has_latent_attention() const { return setting(Size::kKeyValueRank).present(); }
  bool takes_keys_for_values() const;
  bool uses_silu() const;
  bool attends_in(Index layer) const;
  bool has_experts_in(Index layer) const;
  /// The config says so, or every model of the family has them.
  bool has_shared_experts() const;
  /// A `Linear` target covers a router only where the model builds it as one. Nothing: in doubt.
  std::optional<bool> router_is_linear() const;

 private:
  struct StatedSize {
    JsonView setting;
    Index value;
  };

  void read_kinds_of_layers();

  JsonView root_;
  JsonView text_;
  std::string id_;
  const ModelFamily* family_;
  bool multimodal_;
  /// In the order of Size.
  std::vector<StatedSize> sizes_;
  Index layers_ = 0;
  /// What the config lists, if anything. The first two have an item for each layer.
  std::vector<bool> attends_;
  std::vector<bool> sparse_;
  std::vector<Index> dense_layers_;
};

}  // namespace qc
