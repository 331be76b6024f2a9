#include <algorithm>
#include <tuple>

#include <quantcheck/mutation.hpp>

#include "builtin/loader/weights.hpp"
#include "builtin/support/errors.hpp"

namespace builtin {
namespace {

constexpr auto kPerOutput = {&LoadedWeights::codes, &LoadedWeights::scales, &LoadedWeights::zeros};

std::vector<HostTensor> each(const std::vector<LoadedWeights>& all,
                             HostTensor LoadedWeights::* tensor) {
  std::vector<HostTensor> tensors(all.size());
  std::ranges::transform(all, tensors.begin(), tensor);
  return tensors;
}

bool alike(const std::vector<LoadedWeights>& all, auto property) {
  return std::ranges::adjacent_find(all, std::not_equal_to<>(), property) == all.end();
}

/// What the parts of a joined matrix have in common.
LoadedWeights common_to(const std::vector<LoadedWeights>& all, const char* parts) {
  const auto besides_codes = [](const LoadedWeights& part) {
    return std::tuple(part.scheme, part.levels.bytes, part.input_scale.scale > 0,
                      part.input_scale.has_zero_point);
  };
  refuse_unless(alike(all, besides_codes), "{} are quantized differently", parts);
  return {
      .scheme = all.front().scheme,
      .levels = all.front().levels,
      .input_scale = std::ranges::max_element(all, {}, &LoadedWeights::input_scale)->input_scale};
}

}  // namespace

LoadedWeights column_parallel(LoadedWeights weights, Rank tp) {
  // Every rank reads all inputs, so a group map stays whole.
  for (const auto tensor : kPerOutput)
    weights.*tensor = part_of(std::move(weights.*tensor), 0, tp.index, tp.count);
  return weights;
}

LoadedWeights row_parallel(LoadedWeights weights, Rank tp) {
  weights.codes = part_of(std::move(weights.codes), 1, tp.index, tp.count);
  weights.group_map = part_of(weights.group_map, 1, tp.index, tp.count);
  // Scales stay whole if a rank's inputs may lie in any group.
  if (tp.count == 1 || !weights.scheme || weights.scheme->group_size == 0) return weights;
  if (!weights.group_map.empty()) {
    QC_UNLESS_BUG("act-order-w2-scales-sharded") return weights;
  }
  refuse_unless(weights.size_k() % weights.scheme->group_size == 0,
                "K={} on a rank is not a multiple of group {}", weights.size_k(),
                weights.scheme->group_size);
  weights.scales = part_of(weights.scales, 1, tp.index, tp.count);
  weights.zeros = part_of(weights.zeros, 1, tp.index, tp.count);
  return weights;
}

LoadedWeights fuse(const std::vector<LoadedWeights>& shards) {
  LoadedWeights fused = common_to(shards, "the shards of a fused module");
  // Zero points are packed along N, so they can be joined only between words.
  for (const LoadedWeights& shard : shards) {
    refuse_unless(shard.zeros.empty() || shard.size_n() % (32 / shard.scheme->loaded_bits()) == 0,
                  "N={} of a shard does not fill whole words of zero points", shard.size_n());
  }
  fused.group_map = shards.front().group_map;
  for (const auto tensor : kPerOutput) fused.*tensor = concatenate(each(shards, tensor));
  if (alike(shards, &LoadedWeights::size_n)) {
    fused.group_map = concatenate(each(shards, &LoadedWeights::group_map));
  } else {
    refuse_unless(alike(shards, [](const LoadedWeights& shard) { return shard.group_map.bytes; }),
                  "shards of different sizes have different group maps");
  }
  return fused;
}

LoadedWeights stack_experts(std::vector<LoadedWeights> experts) {
  LoadedWeights stacked = common_to(experts, "a layer's experts");
  const auto gather = [&](HostTensor LoadedWeights::* tensor) {
    std::vector<HostTensor> parts;
    parts.reserve(experts.size());
    for (LoadedWeights& expert : experts) parts.push_back(std::move(expert.*tensor));
    stacked.*tensor = stack(std::move(parts));
  };
  std::ranges::for_each(kPerOutput, gather);
  gather(&LoadedWeights::group_map);
  if (QC_MUTANT("expert-zero-points-never-collected")) stacked.zeros = {};
  return stacked;
}

}  // namespace builtin
