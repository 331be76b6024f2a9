#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "builtin/moe/kernels.hpp"

namespace builtin::moe {

/// Both are empty, except in gpt-oss.
struct Biases {
  /// [E, 2I], gate then up.
  HostTensor w13;
  /// [E, H]. Empty past the first tensor-parallel rank, since the ranks' outputs are summed.
  HostTensor w2;
};

struct LoadedLayer {
  LocalExperts experts;
  /// Gate rows, then up rows. Only the latter if the activation has no gate.
  LoadedWeights w13;
  LoadedWeights w2;
  Biases biases;
  Activation activation;
};

/// Reads one rank's share of the experts of a block, such as "model.layers.0.mlp". The config, not
/// the tensors, says how each is stored.
LoadedLayer load_layer(const std::filesystem::path& directory, const std::string& block, Rank tp,
                       Rank ep);

/// A block's shared expert, by its name in the block, as a layer of one expert.
LoadedLayer load_shared_expert(const std::filesystem::path& directory, const std::string& block,
                               const std::string& name);

/// From the tensors `gate_proj.*`, `up_proj.*` and `down_proj.*`, each stacked over the experts.
LoadedLayer take_layer(TensorStore& tensors, const std::optional<Scheme>& scheme,
                       Activation activation);

}  // namespace builtin::moe
