// What must be there, in terms that safetensors and GGUF share.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "references/base/grid.hpp"

namespace qc::audit {

using Names = std::set<std::string_view>;
using Words = std::vector<std::string_view>;

/// A block that has all of `given` must have one of `one_of`, whose first is the usual name.
struct Need {
  Words given;
  Words one_of;
};
using Needs = std::vector<Need>;

bool has_any(const Names& names, const Words& words);
/// The usual names of what a block lacks, and of what those would need in turn.
Names unmet(const Needs& needs, Names present);

/// The runs of numbers below `count` that are not in `present`.
std::vector<Range> gaps_in(const std::set<Index>& present, Index count);
/// "There is no expert 3", or "There are no experts 1 and 3 to 5"
std::string absent_runs(std::string_view noun, const std::vector<Range>& gaps);

}  // namespace qc::audit
