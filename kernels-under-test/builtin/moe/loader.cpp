#include "builtin/moe/loader.hpp"

#include <algorithm>

#include "builtin/loader/checkpoint.hpp"
#include "builtin/moe/kernels.hpp"
#include "builtin/support/errors.hpp"

namespace builtin::moe {
namespace {

/// The tensors of LoadedWeights. Until experts are stacked they lack the first dimension.
constexpr auto kTensors = {&LoadedWeights::codes, &LoadedWeights::scales, &LoadedWeights::zeros,
                           &LoadedWeights::group_map};

LoadedWeights read_module(Checkpoint& checkpoint, const ModelConfig& config,
                          const std::string& module) {
  LoadedWeights weights{config.scheme_of(module)};
  if (!weights.scheme) {
    weights.codes = checkpoint.read(module + ".weight");
    return weights;
  }
  weights.codes = checkpoint.read(module + ".weight_packed");
  weights.scales = checkpoint.read(module + ".weight_scale");
  if (!weights.scheme->symmetric) weights.zeros = checkpoint.read(module + ".weight_zero_point");
  if (checkpoint.has(module + ".weight_g_idx")) {
    HostTensor map = checkpoint.read(module + ".weight_g_idx");
    if (std::ranges::count(map.as<std::int32_t>(), -1) == 0) weights.group_map = std::move(map);
  }
  return weights;
}

/// Splits the outputs. Every rank reads all inputs, so a group map stays whole.
LoadedWeights column_parallel(LoadedWeights weights, Rank tp) {
  for (const auto tensor : {&LoadedWeights::codes, &LoadedWeights::scales, &LoadedWeights::zeros}) {
    weights.*tensor = part_of(weights.*tensor, 0, tp.index, tp.count);
  }
  refuse_unless(weights.codes.shape[0] % kSizeMultiple == 0,
                "{} outputs a rank is not a multiple of {}", weights.codes.shape[0], kSizeMultiple);
  return weights;
}

/// Splits the inputs. Scales stay whole if a rank's inputs may lie in any group.
LoadedWeights row_parallel(LoadedWeights weights, Rank tp) {
  refuse_unless(weights.codes.shape[0] % kSizeMultiple == 0, "{} outputs is not a multiple of {}",
                weights.codes.shape[0], kSizeMultiple);
  weights.codes = part_of(weights.codes, 1, tp.index, tp.count);
  weights.group_map = stack({part_of(weights.group_map, 0, tp.index, tp.count)});
  if (weights.scheme && weights.scheme->group_size != 0 && weights.group_map.empty()) {
    weights.scales = part_of(weights.scales, 1, tp.index, tp.count);
    weights.zeros = part_of(weights.zeros, 1, tp.index, tp.count);
  }
  return weights;
}

LoadedWeights fuse_gate_and_up(const LoadedWeights& gate, const LoadedWeights& up) {
  refuse_unless(gate.scheme == up.scheme, "gate_proj and up_proj are quantized differently");
  return {gate.scheme, concatenate(gate.codes, up.codes), concatenate(gate.scales, up.scales),
          concatenate(gate.zeros, up.zeros), stack({gate.group_map, up.group_map})};
}

LoadedWeights stack_experts(std::vector<LoadedWeights> experts) {
  LoadedWeights stacked{experts.front().scheme};
  for (const auto tensor : kTensors) {
    std::vector<HostTensor> parts;
    for (LoadedWeights& expert : experts) {
      refuse_unless(expert.scheme == stacked.scheme, "a layer's experts are quantized differently");
      parts.push_back(std::move(expert.*tensor));
    }
    stacked.*tensor = stack(parts);
  }
  return stacked;
}

LocalExperts local_experts(int total, Rank ep) {
  refuse_unless(total >= ep.count, "{} experts cannot fill {} ranks", total, ep.count);
  const auto first_of = [&](std::int64_t rank) {
    return static_cast<int>(rank * (total / ep.count) + std::min(rank, total % ep.count));
  };
  return {first_of(ep.index), first_of(ep.index + 1) - first_of(ep.index), total};
}

}  // namespace

LoadedLayer load_layer(const std::filesystem::path& directory, std::int64_t layer, Rank tp,
                       Rank ep) {
  const ModelConfig config(directory);
  Checkpoint checkpoint(directory);
  std::string sample = checkpoint.name_containing(fmt::format("layers.{}.mlp.experts.", layer));
  const bool mixtral = sample.empty();
  if (mixtral)
    sample = checkpoint.name_containing(fmt::format("layers.{}.block_sparse_moe.experts.", layer));
  refuse_unless(!sample.empty(), "layer {} has no experts under a known name", layer);
  const std::string block = sample.substr(0, sample.find(".experts."));

  const LocalExperts experts = local_experts(config.experts(), ep);
  std::vector<LoadedWeights> w13;
  std::vector<LoadedWeights> w2;
  for (int expert = experts.first; expert < experts.first + experts.count; ++expert) {
    const auto read = [&](const char* projection) {
      return read_module(checkpoint, config,
                         fmt::format("{}.experts.{}.{}", block, expert, projection));
    };
    w13.push_back(fuse_gate_and_up(column_parallel(read(mixtral ? "w1" : "gate_proj"), tp),
                                   column_parallel(read(mixtral ? "w3" : "up_proj"), tp)));
    w2.push_back(row_parallel(read(mixtral ? "w2" : "down_proj"), tp));
  }
  return {experts, stack_experts(std::move(w13)), stack_experts(std::move(w2))};
}

}  // namespace builtin::moe
