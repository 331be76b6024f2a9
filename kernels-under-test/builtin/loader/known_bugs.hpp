// Wrong code, which only the known bugs call.
#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "builtin/loader/planner.hpp"

namespace builtin::bugs {

/// Matches by characters, where whole segments of the name are meant.
inline bool any_begins(const std::set<std::string>& entries, const std::string& name) {
  return std::ranges::any_of(entries,
                             [&](const std::string& entry) { return name.starts_with(entry); });
}

/// What a check that all tensors were loaded passes over.
inline bool lacks_fp8_scales(const Checkpoint& checkpoint, const Shard& shard,
                             const Scheme& scheme) {
  return scheme.type == CodeType::kE4m3fn && !checkpoint.has(shard.name + ".weight_scale") &&
         !checkpoint.has(shard.name + ".weight_scale_inv");
}

/// An FP8 parameter as it is created, before its scales are read into it.
inline LoadedWeights unloaded(const Shard& shard, const Scheme& scheme) {
  const std::int64_t groups = scheme.group_size == 0 ? 1 : shard.size_k / scheme.group_size;
  return {scheme, HostTensor(QC_INT32, {shard.size_n, shard.size_k / 4}),
          HostTensor(QC_FLOAT32, {shard.size_n, groups})};
}

/// Joins along the last dimension, where AWQ stores its outputs.
inline LoadedWeights fuse_columns(std::vector<LoadedWeights> parts) {
  for (LoadedWeights& part : parts) part.codes = transposed(part.codes);
  return {std::nullopt, transposed(fuse(parts).codes)};
}

/// The source of a cell, if each row of `cols` is written twice over, and not each of its columns.
inline std::int64_t tiled(std::int64_t cell, std::int64_t cols) {
  return cell / (2 * cols) * cols + cell % cols;
}

/// moe_wna16 keeps codes in bytes, and the kernel reads words.
inline void leave_codes_as_bytes(moe::LoadedLayer& layer) {
  for (HostTensor* codes : {&layer.w13.codes, &layer.w2.codes}) {
    codes->dtype = QC_UINT8;
    codes->shape.back() *= 4;
  }
}

}  // namespace builtin::bugs
