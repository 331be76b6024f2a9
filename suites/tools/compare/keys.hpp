// A key names a parameter alike in every model: "layers.3.mlp.experts.0.up_proj". It is the usual
// name in transformers, without the prefix of the language model and without ".weight".
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "references/base/grid.hpp"

namespace qc::compare {

inline constexpr std::string_view kBias = ".bias";
inline constexpr std::string_view kHeadKey = "lm_head";
inline constexpr std::string_view kEmbeddingKey = "embed_tokens";

std::string key_of(std::string_view name);
/// The key of one expert of a stacked projection, or of its stacked biases.
std::string expert_key(std::string_view stack, Index expert);

/// The key without ".bias".
std::string_view stem_of(std::string_view key);
/// The stem's last segment, such as "up_proj".
std::string_view projection_of(std::string_view key);
/// All before that segment: the attention, feed-forward block or expert that holds it.
std::string_view block_of(std::string_view key);
/// The key up to its first number, such as "layers.3". Empty outside all layers.
std::string_view layer_name_of(std::string_view key);
/// The same key with another projection.
std::string sibling_of(std::string_view key, std::string_view projection);
/// What a key has in common with those of other layers and experts: "layers.*.mlp.up_proj".
std::string role_of(std::string_view key);

}  // namespace qc::compare
