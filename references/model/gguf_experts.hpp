#pragma once

#include <optional>
#include <string>
#include <vector>

#include "references/formats/gguf_parts.hpp"

namespace qc {

/// One layer's experts, as llama.cpp stacks them: each tensor is [experts, outputs, inputs].
struct GgufExperts {
  /// Those of the layer that any part has.
  GgufExperts(const GgufParts& parts, Index layer);

  /// The layers that have any, in order.
  static std::vector<Index> layers_in(const GgufParts& parts);
  /// Such as "blk.3.ffn_up_exps.weight" for the projection "up".
  static std::string tensor_name(Index layer, std::string_view projection);

  /// The shape that a tensor should have, given `down`, which has three dimensions.
  Shape shape_beside_down(const GgufTensor& tensor) const;

  const GgufTensor* gate;
  const GgufTensor* up;
  /// Gate rows, then up rows, in place of the two above.
  const GgufTensor* gate_up;
  const GgufTensor* down;
};

/// "blk.3.attn_q.weight" is in layer 3, and its role is "attn_q.weight".
struct GgufName {
  explicit GgufName(std::string_view name);

  std::optional<Index> layer;
  std::string role;
};

}  // namespace qc
