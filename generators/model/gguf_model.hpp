#pragma once

#include <filesystem>
#include <string_view>

#include "generators/layouts/ggml_blocks.hpp"

namespace qc {

/// Writes a small Mixtral-like model that llama.cpp loads, with each matrix's expected product, and
/// gives the model's path.
std::filesystem::path write_gguf_model(const std::filesystem::path& directory,
                                       std::string_view layout, Index seed);

}  // namespace qc
