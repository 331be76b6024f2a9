#pragma once

#include <string_view>

#include "references/base/grid.hpp"

namespace qc {

/// One of `count` parts of a run, numbered from 1. Each case belongs to exactly one of them.
struct RunShard {
  static constexpr Index kMost = 10'000;

  Index number = 1;
  Index count = 1;

  /// From "I/N". Throws InputError.
  static RunShard parse(std::string_view text);

  /// The shard has this case of the property, and every `count`th after it.
  Index first_case_of(std::string_view property) const;
};

}  // namespace qc
