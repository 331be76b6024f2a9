#include <algorithm>
#include <stdexcept>

#include <fmt/core.h>
#include <quantcheck/mutation.hpp>

#include "builtin/dispatch/backends.hpp"
#include "builtin/loader/known_bugs.hpp"
#include "builtin/loader/planner.hpp"
#include "builtin/support/errors.hpp"

namespace builtin {
namespace {

constexpr int kQkvParts = 3;
/// Gate, up and down.
constexpr int kProjections = 3;
constexpr int kLeastGroup = 32;

/// What one rank takes of a matrix, or of each of its parts.
Shape share_of(Shape shape, Kind kind, Rank tp) {
  if (kind == Kind::kRow) shape.back() /= tp.count;
  if (kind == Kind::kColumn) shape.front() /= tp.count;
  if (kind == Kind::kQkv) shape.front() /= kQkvParts * tp.count;
  return shape;
}

/// 4-bit float codes are stored under the name of a float weight, so only its width tells which
/// of the two the checkpoint holds.
void check_parameter(Checkpoint& checkpoint, const Shard& shard, Kind kind, const Scheme& scheme,
                     Rank tp) {
  if (scheme.type != CodeType::kE2m1 || checkpoint.has(shard.name + ".weight_packed")) return;
  const Shape parameter = share_of({shard.size_n, shard.size_k / 2}, kind, tp);
  const Shape stored = share_of(checkpoint.read(shard.name + ".weight").shape, kind, tp);
  if (parameter == stored) return;
  throw std::runtime_error(
      fmt::format("{}.weight: the parameter is {}, but this rank's part of the tensor is {}",
                  engine_name(shard.name), to_string(parameter), to_string(stored)));
}

LoadedWeights read_shard(Checkpoint& checkpoint, const Shard& shard, Kind kind,
                         const Choice& choice, Rank tp) {
  const std::optional<Scheme>& scheme = choice.scheme;
  if (!scheme) return read_module(checkpoint, shard.name, scheme);
  check_parameter(checkpoint, shard, kind, *scheme, tp);
  if (QC_MUTANT("load-tracking-exempts-quantized-modules") &&
      bugs::lacks_fp8_scales(checkpoint, shard, *scheme))
    return bugs::unloaded(shard, *scheme);
  if (QC_MUTANT("partly-excluded-module-accepted") &&
      bugs::lacks_fp8_scales(checkpoint, shard, *scheme))
    return bugs::unloaded(shard, *scheme);
  return read_module(checkpoint, shard.name, scheme);
}

/// Queries, keys and values each have a slot for their scales, though one tensor fills all three.
LoadedWeights part_of_qkv(const LoadedWeights& whole, int part, Rank tp) {
  LoadedWeights weights =
      column_parallel(whole, {part * tp.count + tp.index, kQkvParts * tp.count});
  if (QC_MUTANT("tuple-shard-fills-first-scale-only") && part > 0 && whole.scheme &&
      whole.scheme->block_rows == 0)
    weights.scales = HostTensor(weights.scales.dtype, weights.scales.shape);
  return weights;
}

HostTensor each_column_twice(const HostTensor& matrix) {
  if (matrix.empty()) return {};
  HostTensor result(matrix.dtype, {matrix.shape[0], 2 * matrix.shape[1]});
  const std::int64_t width = element_bytes(matrix.dtype);
  for (std::int64_t cell = 0; cell < element_count(result.shape); ++cell) {
    std::int64_t source = cell / 2;
    if (QC_MUTANT("wna16-halved-groups-tile-scales")) source = bugs::tiled(cell, matrix.shape[1]);
    std::copy_n(&matrix.bytes[source * width], width, &result.bytes[cell * width]);
  }
  return result;
}

/// Halves the groups, repeating their scales and zero points, until they divide `size_k`. This is
/// how moe_wna16 takes sizes that other methods cannot.
LoadedWeights with_groups_dividing(LoadedWeights weights, std::int64_t size_k) {
  int& group = weights.scheme->group_size;
  while (group != 0 && size_k % group != 0) {
    refuse_unless(group % (2 * kLeastGroup) == 0, "no group of {} or more divides K={}",
                  kLeastGroup, size_k);
    group /= 2;
    weights.scales = each_column_twice(weights.scales);
    weights.zeros = each_column_twice(weights.zeros);
  }
  return weights;
}

}  // namespace

LoadedWeights load_linear(Checkpoint& checkpoint, const Module& module, const Choice& choice,
                          Rank tp) {
  if (QC_MUTANT("fused-shards-load-rank-0") && module.shards.size() > 1) tp.index = 0;
  std::vector<LoadedWeights> parts;
  for (const Shard& shard : module.shards) {
    LoadedWeights whole = read_shard(checkpoint, shard, module.kind, choice, tp);
    if (module.kind == Kind::kQkv) {
      for (int part = 0; part < kQkvParts; ++part) parts.push_back(part_of_qkv(whole, part, tp));
    } else if (module.kind == Kind::kRow) {
      parts.push_back(row_parallel(std::move(whole), tp));
    } else {
      parts.push_back(column_parallel(whole, module.kind == Kind::kColumn ? tp : Rank()));
      if (QC_MUTANT("fused-scales-not-sharded") && module.shards.size() > 1)
        parts.back().scales = whole.scales;
    }
  }
  if (QC_MUTANT("fused-concat-axis-from-model-quant") && choice.method == "awq" && !choice.scheme)
    return stack_experts({bugs::fuse_columns(parts)});
  return stack_experts({fuse(parts)});
}

HostTensor load_bias(Checkpoint& checkpoint, const Module& module, Rank tp) {
  if (module.kind == Kind::kRow) {
    if (QC_MUTANT("row-parallel-bias-on-every-rank")) tp.index = 0;
    if (tp.index != 0) return {};
    tp = {};
  }
  std::vector<HostTensor> parts;
  for (const Shard& shard : module.shards) {
    parts.push_back(part_of(checkpoint.read(shard.name + ".bias"), 0, tp.index, tp.count));
    parts.back().shape.push_back(1);
  }
  HostTensor bias = concatenate(parts);
  bias.shape.pop_back();
  return bias;
}

moe::LoadedLayer load_experts(Checkpoint& checkpoint, const Module& module, const Choice& choice,
                              Rank tp) {
  const bool wna16 = choice.scheme && choice.method == kMoeWna16;
  const int count = static_cast<int>(module.shards.size()) / kProjections;
  std::vector<LoadedWeights> w13;
  std::vector<LoadedWeights> w2;
  for (int expert = 0; expert < count; ++expert) {
    const auto read = [&](int projection, Kind kind) {
      return read_shard(checkpoint, module.shards[expert * kProjections + projection], kind, choice,
                        tp);
    };
    // In the order of the file, whose names are sorted.
    LoadedWeights down = read(2, Kind::kRow);
    const std::int64_t size_k = down.size_k() / tp.count;
    if (wna16) down = with_groups_dividing(std::move(down), size_k);
    w2.push_back(row_parallel(std::move(down), tp));
    w13.push_back(fuse({column_parallel(read(0, Kind::kColumn), tp),
                        column_parallel(read(1, Kind::kColumn), tp)}));
  }

  moe::LoadedLayer layer{
      {0, count, count}, stack_experts(std::move(w13)), stack_experts(std::move(w2))};
  if (QC_MUTANT("wna16-fallback-wrong-layout") && wna16 && choice.backend == "xpu")
    bugs::leave_codes_as_bytes(layer);
  return layer;
}

}  // namespace builtin
