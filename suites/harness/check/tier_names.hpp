#pragma once

#include "generators/space/case_space.hpp"
#include "references/base/lookup.hpp"

namespace qc {

inline constexpr EnumNames<Tier, 4> kTierNames("tier", "quick", "standard", "comprehensive",
                                               "full");

}  // namespace qc
