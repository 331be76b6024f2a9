#pragma once

#include <filesystem>

#include "builtin/moe/weights.hpp"

namespace builtin::moe {

/// The experts [first, first + count) of the model's `total`.
struct LocalExperts {
  int first = 0;
  int count = 0;
  int total = 0;
};

/// What the experts of gpt-oss add to their weights.
struct GptOssTerms {
  /// [E, 2I], gate then up.
  HostTensor w13_bias;
  /// [E, H]. Empty past the first tensor-parallel rank, since the ranks' outputs are summed.
  HostTensor w2_bias;
  float limit = 0;
};

struct LoadedLayer {
  LocalExperts experts;
  /// Gate rows, then up rows.
  LoadedWeights w13;
  LoadedWeights w2;
  std::optional<GptOssTerms> gpt_oss;
};

/// Reads one rank's share of a layer's experts. The config, not the tensors, says how each is
/// stored.
LoadedLayer load_layer(const std::filesystem::path& directory, std::int64_t layer, Rank tp,
                       Rank ep);

}  // namespace builtin::moe
