#pragma once

#include <filesystem>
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

/// The static scales of the two GEMMs' inputs. 0 where the checkpoint has none.
struct InputScales {
  float w13;
  float w2;
};

/// One quantization serves all experts, so each scale is the largest that any of them stores.
InputScales read_input_scales(const std::filesystem::path& directory, const std::string& block,
                              int experts);

}  // namespace builtin::moe
