// A whole MoE block, as one architecture's checkpoint holds it.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "generators/cases/moe/checkpoint.hpp"
#include "references/ops/block.hpp"

namespace qc {

/// An architecture whose blocks are generated. Its row of the table of families says what its
/// router and its shared experts can be.
struct BlockArchitecture {
  std::string_view id;
  std::string_view model_class;
};
/// The plainest first.
std::span<const BlockArchitecture> block_architectures();

struct BlockCase {
  /// The routed experts, on one rank and with float activations, and the number of tokens.
  MoeCase layer;
  std::string family;
  bool renormalize = true;
  double routed_scaling = 1;
  Index groups = 1;
  Index top_groups = 1;
  /// Of all shared experts together. 0: there are none.
  Index shared_width = 0;
  /// The config leaves them float.
  bool float_shared = false;

  /// Throws InputError if the parameters make no well-formed case.
  static BlockCase from(const Params& params);
  Params params() const { return Fields::write(*this); }
  void fields(Fields& fields);

  /// The architecture's config can state it.
  bool well_formed() const;
  /// The shared experts, as a layer of one routed expert.
  MoeCase shared_layer() const;
  /// All but the tensors.
  Router router() const;
};

struct GeneratedBlock {
  explicit GeneratedBlock(const BlockCase& block_case);

  /// Such as "model.layers.0.mlp".
  std::string name;
  MoeBlock block;
  /// Its config is of a whole model with one layer, and its tensors are those of the block.
  MoeCheckpoint checkpoint;
};

/// Tokens that stand clear of every near tie in the router. Nothing if none was found.
std::optional<Tensor> surely_routed_tokens(const BlockCase& block_case, const MoeBlock& block,
                                           const Numerics& numerics);

}  // namespace qc
