// The names under which architectures store the projections of experts. All failures are
// InputErrors.
#pragma once

#include <string>
#include <vector>

#include "references/model/block_spec.hpp"
#include "references/model/stored_block.hpp"

namespace qc {

struct StoredExperts {
  std::vector<Expert> experts;
  /// What the names begin with in the block, such as "experts.{}.", with the expert's number in
  /// the braces.
  std::string prefix;
  /// The first two are the same where gate and up are one matrix.
  Projections names;
  /// One tensor holds a projection of all experts.
  bool stacked = false;
  /// That of the first projection, and whether all have it.
  Scheme scheme;
  bool uniform = true;
  /// Whether the config asks to quantize the inputs of any projection.
  bool quantizes_activations = false;

  /// The name in the block of gate (0), up (1) or down (2).
  std::string name_of(Index expert, std::size_t projection) const;
};

StoredExperts read_routed_experts(StoredBlock& block, const BlockSpec& spec,
                                  const Activation& activation);
/// One wide expert, unless the router weighs the shared experts too.
std::vector<Expert> read_shared_experts(StoredBlock& block, const BlockSpec& spec, Index hidden);
/// The weights of a module, which must be of this size.
Linear read_linear(StoredBlock& block, std::string_view name, MatrixSize size);

/// Whether a stack of fused gate and up, and its stack of down, are stored with the inputs first,
/// as some architectures have them. The sizes are one expert's, and none fit both ways.
bool are_inputs_first(MatrixSize gate_up, MatrixSize down);

/// The usual names where gate and up are one matrix.
inline constexpr Projections kFusedProjections{"gate_up_proj", "gate_up_proj", "down_proj"};
/// The names in a block of the modules that hold shared experts. Spaces part them.
inline constexpr std::string_view kSharedModules =
    "shared_experts shared_expert shared_mlp ../share_expert";

}  // namespace qc
