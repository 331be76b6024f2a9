#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "references/formats/gguf.hpp"

namespace qc {

/// Integers are written as uint32 and reals as float32, which is what llama.cpp expects.
using GgufMetadata = std::vector<std::pair<std::string, GgufValue>>;

/// Version 3, with the default alignment. Throws InputError.
void write_gguf(const std::filesystem::path& path, const GgufMetadata& metadata,
                const std::vector<GgufTensor>& tensors);

}  // namespace qc
