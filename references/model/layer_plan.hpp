// What a config's sizes say of each layer, for any architecture that states them under the keys
// that transformers' models use.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "references/model/model_spec.hpp"

namespace qc {

/// A part of a decoder layer.
enum class Block {
  kAttention,
  /// What hybrid models put in its place: linear attention, Mamba, or a convolution.
  kRecurrent,
  kDense,
  /// One routed expert.
  kExpert,
  /// All shared experts together.
  kShared,
};

struct PlannedLinear {
  Block block;
  /// As transformers usually calls it, such as "o_proj".
  std::string_view name;
  /// 0 if the config does not tell.
  Index outputs;
  Index inputs;
};

/// Something that tensor parallelism shares out whole.
struct HeadCount {
  /// Such as "attention heads".
  std::string_view noun;
  Index count;
  /// With more ranks than these, each is copied to several.
  bool may_be_copied = false;

  auto operator<=>(const HeadCount&) const = default;
};

struct LayerPlan {
  std::vector<PlannedLinear> linears;
  std::vector<HeadCount> heads;
  /// The name of the kRecurrent block: "linear_attn", "mamba", "conv" or "self_attn".
  std::string_view recurrent_block;

  bool has(Block block) const;
  /// Null if there is none.
  const PlannedLinear* find(Block block, std::string_view name) const;
};

struct ModelPlan {
  /// Those of attention and of a dense block.
  static constexpr Index kUsualProjections = 7;

  /// A key of another type than the usual one counts as absent, since an unknown architecture may
  /// mean something else by it. A config that does not count its layers has `assumed_layers`.
  explicit ModelPlan(const ModelSpec& spec, Index assumed_layers = 0);

  /// Empty if they are too many to list.
  std::vector<LayerPlan> layers;
  /// Each layer is one block, and not a pair of them.
  bool has_single_blocks = false;
  /// Settings that tell of other matrices than those in `layers`, such as "layer_types wavelet".
  std::vector<std::string> not_understood;
};

}  // namespace qc
