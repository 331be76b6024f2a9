// Whether rounding explains a failure.
#pragma once

#include <string>
#include <vector>

#include "suites/harness/check/property.hpp"

namespace qc {

/// The values of `numerics` that are worth trying, in order: each preset, and then the default one
/// and the loosest with each addition.
Words numerics_candidates();

/// The first of those under which all these cases pass, or nothing.
std::string numerics_that_pass(const Property& property, const std::vector<Params>& cases,
                               Implementation& implementation);

}  // namespace qc
