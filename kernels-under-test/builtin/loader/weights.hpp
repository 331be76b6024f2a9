// A linear module's weights on their way from the checkpoint to a rank: read, split, fused,
// stacked. A matrix is [N, K], with G groups along K and P codes in a 32-bit word.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "builtin/loader/checkpoint.hpp"
#include "builtin/loader/scheme.hpp"

namespace builtin {

/// Inputs are dequantized eight at a time, and eight zero points share a word.
inline constexpr int kSizeMultiple = 8;

/// Unpacked weights may have any size, and are padded to this as they are packed.
template <class T>
__host__ __device__ constexpr T padded_size(T size) {
  return blocks_for<T>(size, kSizeMultiple) * kSizeMultiple;
}

/// What a module stores for static activations. The scale multiplies, and is 0 if there is none.
struct InputScale {
  float scale = 0;
  int zero_point = 0;
  bool has_zero_point = false;

  auto operator<=>(const InputScale&) const = default;
};

/// A rank's place in one kind of parallelism.
struct Rank {
  std::int64_t index = 0;
  std::int64_t count = 1;
};

/// One form for every layout: N-first, as compressed-tensors stores it. stack_experts() puts the
/// experts' dimension before each shape.
struct LoadedWeights {
  /// Nothing for float weights.
  std::optional<Scheme> scheme;
  /// int32 [N, K/P], or float [N, K].
  HostTensor codes;
  /// [N, G]. A scale that serves several outputs is repeated for each.
  HostTensor scales;
  /// int32 [N/P, G]. Empty if the checkpoint has none.
  HostTensor zeros;
  /// int32 [F, K]: each input's group, for each of F equal runs of outputs. Empty if groups are
  /// runs of inputs.
  HostTensor group_map;
  /// float32 [16], for codes that index a table.
  HostTensor levels;
  /// Of fused shards, or of stacked experts, the largest.
  InputScale input_scale;

  std::int64_t size_n() const { return codes.shape.at(codes.shape.size() - 2); }
  std::int64_t size_k() const {
    return codes.shape.back() * (scheme ? 32 / scheme->loaded_bits() : 1);
  }
};

/// The scheme, not the tensors, says how the module is stored. Throws if a tensor is missing, or
/// does not fit the others. With no `module`, the tensors' names have no prefix. With an `expert`,
/// that slice of each is read.
LoadedWeights read_module(TensorStore& tensors, const std::string& module,
                          const std::optional<Scheme>& scheme,
                          std::optional<int> expert = std::nullopt);
InputScale read_input_scale(TensorStore& tensors, const std::string& module);
/// One expert of a projection that is stacked over experts, such as "...experts.down_proj".
LoadedWeights read_stacked(Checkpoint& checkpoint, const std::string& projection, int expert,
                           const std::optional<Scheme>& scheme);

/// These two give a rank its share of N, or of K, or refuse.
LoadedWeights column_parallel(LoadedWeights weights, Rank tp);
LoadedWeights row_parallel(LoadedWeights weights, Rank tp);

/// Joins the outputs of projections that have one input, such as gate and up. Refuses if their
/// schemes differ.
LoadedWeights fuse(const std::vector<LoadedWeights>& shards);
/// Gives what process_weights() takes. A linear layer is one expert.
LoadedWeights stack_experts(std::vector<LoadedWeights> experts);

}  // namespace builtin
