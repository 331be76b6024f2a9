#pragma once

#include <optional>
#include <string>
#include <vector>

#include "references/formats/layouts/decoder.hpp"
#include "references/formats/model_config.hpp"
#include "suites/tools/audit/module_names.hpp"

namespace qc::audit {

struct Family;

/// What config.json says of the language model. A size that it does not state is 0.
class Architecture {
 public:
  explicit Architecture(const ModelConfig& config);

  /// The config's `model_type`.
  const std::string& id() const { return id_; }
  bool is_known() const { return family_ != nullptr; }
  /// A `Linear` target covers a router only where the model builds it as one. Nothing: in doubt.
  std::optional<bool> router_is_linear() const;

  Index hidden() const { return hidden_; }
  Index heads() const { return heads_; }
  Index key_value_heads() const { return key_value_heads_; }
  Index experts() const { return experts_; }
  Index layers() const { return draft_layers_.first; }
  Range draft_layers() const { return draft_layers_; }
  bool ties_head() const { return ties_head_; }
  bool is_multimodal() const { return multimodal_; }

  /// The config says that the model has an output head with weights of its own.
  bool has_own_head() const { return has_own_head_; }
  /// Neural architecture search leaves out blocks, and whole layers.
  bool may_skip_blocks() const { return text_["block_configs"].present(); }
  bool takes_keys_for_values() const;
  bool uses_silu() const;
  bool has_latent_attention() const { return text_["kv_lora_rank"].present(); }
  /// These three are for a known architecture.
  bool attends_in(Index layer) const;
  bool has_experts_in(Index layer) const;
  /// The name of the shared expert within its block. Empty if there is none.
  std::string_view shared_expert() const;
  /// The name of a layer's feed-forward block.
  std::string_view feed_forward_block() const;

  /// For a config alone: the projections of attention and of the feed-forward blocks, under their
  /// usual names. Empty unless the architecture is known.
  std::vector<std::string> usual_modules() const;
  /// For when there are no headers: the size of one of those.
  std::optional<MatrixSize> usual_size(const std::string& module, const Place& place) const;

 private:
  void add_layer(const std::string& prefix, Index layer, std::vector<std::string>& modules) const;
  Index feed_forward_width(const std::string& module, const Place& place) const;

  JsonView text_;
  std::string id_;
  const Family* family_ = nullptr;
  Index hidden_;
  Index heads_;
  Index key_value_heads_;
  Index experts_;
  Range draft_layers_;
  bool ties_head_;
  bool has_own_head_;
  bool multimodal_;
  bool saved_by_transformers_5_;
  std::vector<Index> dense_layers_;
  std::vector<std::string> layer_types_;
  std::vector<std::string> feed_forward_types_;
};

}  // namespace qc::audit
