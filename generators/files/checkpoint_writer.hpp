#pragma once

#include <filesystem>

#include "references/base/json.hpp"
#include "references/base/tensor.hpp"

namespace qc {

/// Writes config.json and the tensors as transformers does: one file, or shards and their index.
/// Shards end wherever they are full, so one module's tensors may lie in two.
void write_checkpoint(const std::filesystem::path& directory, const Json& config,
                      const TensorMap& tensors, Index files = 1);
/// The tensors alone, in that many files, with their index.
void write_shards(const std::filesystem::path& directory, const TensorMap& tensors, Index files);

}  // namespace qc
