#pragma once

#include "generators/case_space.hpp"
#include "references/formats/lookup.hpp"

namespace qc {

inline constexpr EnumNames<Tier, 4> kTierNames("tier", "quick", "standard", "comprehensive",
                                               "full");

}  // namespace qc
