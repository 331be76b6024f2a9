// What a module's name says about it. Headers hold no classes, so the audit goes by the names that
// transformers and the engines have settled on.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "references/base/grid.hpp"
#include "references/base/text.hpp"

namespace qc::audit {

enum class Role {
  /// A projection of attention or of a feed-forward block, which every method quantizes.
  kProjection,
  /// Another Linear, such as one of linear attention. Tools differ on those.
  kLinear,
  kRouter,
  kHead,
  kEmbedding,
  /// A matrix whose name says nothing.
  kUnknown,
  /// A norm, a convolution, or a bare parameter.
  kOther,
};

enum class Region {
  kText,
  /// A vision or audio encoder, or its projector.
  kTower,
  /// Multi-token prediction, which engines load only for speculative decoding.
  kDraft,
};

/// What tensor parallelism splits.
enum class Split { kUnknown, kNothing, kOutputs, kKeyValueHeads, kInputs };

/// A module that engines build from several stored ones.
struct Fusion {
  std::string name;
  /// Every engine fuses it, not only some.
  bool always = true;
};

struct Place {
  Role role = Role::kUnknown;
  Region region = Region::kText;
  Split split = Split::kUnknown;
  /// Its outputs are this many equal parts, each split by itself.
  Index parts = 1;
  /// One routed expert's, or all of theirs stacked.
  bool of_experts = false;
  std::optional<Fusion> fusion;
  /// Tools rename the prefixes of a multimodal model, and of no other.
  bool renamed = false;

  bool may_be_linear() const { return role != Role::kEmbedding && role != Role::kOther; }
};

/// `draft_layers` are the layer numbers that the config gives to multi-token prediction.
Place place_of(std::string_view module, Range draft_layers);

/// The name, then the others under which a config may list the module: with the prefixes that
/// transformers and the engines put in place of the stored one, and as its fused module.
std::vector<std::string> spellings_of(const std::string& module, const Place& place);

/// transformers' name for a projection that Mistral and DeepSeek call "wq" or "w1". Any other name
/// is given back.
std::string_view usual_name(std::string_view projection);
/// The other way round.
std::string_view publishers_name(std::string_view projection);

std::string_view last_segment(std::string_view name);
/// All but the last segment.
std::string_view parent_of(std::string_view name);
/// The N of "layers.N".
std::optional<Index> layer_of(std::string_view name);
/// Nothing unless the whole segment is a number.
std::optional<Index> number_in(std::string_view segment);

/// "model.layers.3.mlp.gate" is "mlp.gate" in layer 3 of the stack "model.layers".
struct LayerPath {
  std::string_view stack;
  Index number = 0;
  std::string_view rest;
};
/// Nothing if the module is in no stack of layers or blocks.
std::optional<LayerPath> layer_path_of(std::string_view name);

/// "model.layers.*.mlp.experts.*.up_proj"
std::string without_numbers(std::string_view name);

}  // namespace qc::audit
