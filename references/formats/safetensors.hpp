#pragma once

#include <filesystem>

#include "references/formats/tensor.hpp"

namespace qc {

/// Maps the file; a tensor's bytes are read only when used. Throws InputError if it is damaged.
TensorMap read_safetensors(const std::filesystem::path& path);

/// Replaces `path`, whole or not at all.
void write_safetensors(const std::filesystem::path& path, const TensorMap& tensors);

}  // namespace qc
