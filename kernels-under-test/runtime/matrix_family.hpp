#pragma once

#include <string_view>

namespace runtime::matrix {

/// Architectures whose matrix instructions lay their operands out alike.
enum class Family {
  kNone,
  kGfx11,
  kGfx12,
  /// gfx950 too.
  kGfx942
};

constexpr Family family_of(std::string_view architecture) {
  if (architecture.starts_with("gfx11")) return Family::kGfx11;
  if (architecture.starts_with("gfx120")) return Family::kGfx12;
  if (architecture.starts_with("gfx94") || architecture.starts_with("gfx950"))
    return Family::kGfx942;
  return Family::kNone;
}

}  // namespace runtime::matrix
