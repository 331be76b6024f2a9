#pragma once

#include <string>
#include <vector>

#include "generators/space/random.hpp"
#include "references/formats/layouts/ggml_blocks.hpp"

namespace qc {

/// The types of weights that can be generated.
std::vector<std::string> generated_block_types();
/// Throws InputError for any other.
const BlockType& generated_block_type(std::string_view id);

struct GgufLayout {
  /// Such as "gguf-q4_k".
  std::string id;
  std::string summary;
  /// That of every matrix but the routers.
  std::string type;
};

const std::vector<GgufLayout>& gguf_layouts();

/// Weights with codes and scales from their whole ranges, sized so that a product with activations
/// near 1 is near 1. Their values come from those facts, not from the bytes. A row depends on
/// `random` and its number alone, and is made when it is asked for.
SharedBlocks make_blocks(const BlockType& type, Index rows, Index cols, Random random);

}  // namespace qc
