// A model's linear modules: as a checkpoint stores them, and as an engine fuses and splits them.
#pragma once

#include <string>
#include <vector>

#include "references/base/grid.hpp"
#include "references/base/lookup.hpp"
#include "references/model/families.hpp"

namespace qc {

inline constexpr Index kHeadSize = 32;
inline constexpr Index kVocabulary = 128;
inline constexpr Index kVisionBlocks = 2;

struct ModelShape {
  const ModelFamily* family = &generated_families().front();
  Index layers = 1;
  /// In a model with experts, this many layers come first and have none.
  Index dense_layers = 0;
  Index hidden = 0;
  /// Of keys, values and dense feed-forward blocks. Queries are twice as wide.
  Index width = 0;
  Index experts = 0;
  Index top_k = 0;
  Index expert_width = 0;
  Index vision_width = 0;
  /// For speculative decoding. They are numbered after the model's own layers.
  Index draft_layers = 0;

  bool has_experts_in(Index layer) const { return family->has_experts() && layer >= dense_layers; }
  std::string layer_name(Index layer) const;
};

/// How an engine splits a module over tensor-parallel ranks.
enum class ModuleKind {
  /// Each shard's outputs are split.
  kColumn,
  /// The inputs are split.
  kRow,
  kReplicated,
  /// One stored matrix of three equal parts, each of whose outputs are split.
  kQkv,
  /// Gate, up and down of each expert in turn.
  kExperts,
};
inline constexpr EnumNames<ModuleKind, 5> kModuleKindNames("kind of module", "column", "row",
                                                           "replicated", "qkv", "experts");

enum class Role {
  kAttentionIn,
  kAttentionOut,
  kFeedForward,
  kExperts,
  kSharedExpert,
  kRouter,
  kHead
};

struct StoredLinear {
  std::string name;
  Index rows = 0;
  Index cols = 0;
};

/// One module of an engine. Its name has the checkpoint's prefix, whatever an engine renames.
struct ModelModule {
  std::string name;
  ModuleKind kind;
  Role role;
  std::vector<StoredLinear> shards;
  /// The number of its layer or vision block. -1: it lies in neither.
  Index layer = -1;
  bool vision = false;

  /// Engines build routers and the head in ways of their own, so they are never asked about those.
  bool asked_about() const { return role != Role::kRouter && role != Role::kHead; }
};

/// The vision tower, then the layers in order, then the head.
std::vector<ModelModule> modules_of(const ModelShape& shape);

}  // namespace qc
