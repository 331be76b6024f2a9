// Checks for cases that are extreme on purpose, in their values or in their sizes.
#pragma once

#include "suites/harness/check/property.hpp"

namespace qc {

using Check = decltype(Property::check);

/// Skips a case that zeros would pass. Extreme data can push a fair preset's bounds that far, which
/// is no fault of the implementation's. A preset that is too loose still fails the usual cases.
Check at_extreme_values(Check check);

/// The same, and the implementation may refuse the case.
Check at_extreme_sizes(Check check);

}  // namespace qc
