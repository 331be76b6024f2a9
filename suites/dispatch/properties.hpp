// The parts of this folder, which contract.cpp lists.
#pragma once

#include <vector>

#include "suites/harness/check/property.hpp"

namespace qc {

Property fp8_native_type_property();
std::vector<Property> kquant_dispatch_properties();
Property kquant_completion_property();

}  // namespace qc
