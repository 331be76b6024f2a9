#pragma once

#include <vector>

#include "suites/harness/check/property.hpp"

namespace qc {

/// Which modules are quantized, and what they then compute.
std::vector<Property> loading_exclusion_properties();
/// Checkpoints and requests that must not reach inference.
std::vector<Property> loading_refusal_properties();
/// Configs and files in other forms than our encoders write.
std::vector<Property> loading_spelling_properties();
/// Which method and back end the experts get.
std::vector<Property> loading_dispatch_properties();

}  // namespace qc
