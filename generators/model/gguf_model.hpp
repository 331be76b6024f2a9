#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "references/base/grid.hpp"

namespace qc {

struct GgufLayout {
  /// Such as "gguf-q4_k".
  std::string id;
  std::string summary;
  /// That of every matrix but the routers.
  std::string type;
};

const std::vector<GgufLayout>& gguf_layouts();
inline bool is_gguf_layout(std::string_view id) {
  return id.starts_with("gguf");
}

/// Writes a small Mixtral-like model that llama.cpp loads, with each matrix's expected product, and
/// gives the model's path.
std::filesystem::path write_gguf_model(const std::filesystem::path& directory,
                                       std::string_view layout, Index seed);

}  // namespace qc
