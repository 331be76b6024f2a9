#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "references/quant/scheme.hpp"

namespace qc {

/// A change to a checkpoint that a layout's encoder has written.
struct ConfigVariant {
  std::string_view id;
  /// What the checkpoint was written in.
  Scheme scheme;
  /// A JSON merge patch (RFC 7396) for `quantization_config`, in which null removes a key.
  std::string_view patch = "{}";
  /// Rewrites the files, after the patch.
  void (*rewrite)(const std::filesystem::path& directory) = nullptr;
  std::string_view family = "llama";

  void apply_to(const std::filesystem::path& directory) const;
};

/// Other ways in which the format's own tools let a checkpoint say the same thing.
std::span<const ConfigVariant> equivalent_spellings();
/// Configs that announce a format which is near to a layout's, and is no layout.
std::span<const ConfigVariant> other_formats();

}  // namespace qc
