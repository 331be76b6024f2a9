#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "generators/model/structure.hpp"

namespace qc {

/// What a generated model takes from a real one: its names, and its numbers of layers and experts.
struct RealStructure {
  /// `path` is whatever ModelConfig takes. Throws InputError.
  explicit RealStructure(const std::filesystem::path& path);

  /// Leaves the widths as they are.
  void apply_to(ModelShape& shape) const;

  const ModelFamily* family = nullptr;
  Index layers = 0;
  Index dense_layers = 0;
  Index experts = 0;
  Index top_k = 0;
  /// Where the generated model's structure will differ from the real one's.
  std::vector<std::string> differences;
};

}  // namespace qc
