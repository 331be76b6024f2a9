#pragma once

#include <vector>

#include "suites/harness/check/property.hpp"

namespace qc {

std::vector<Property> kquant_output_properties();
std::vector<Property> kquant_dispatch_properties();
Property kquant_completion_property();
std::vector<Property> kquant_checkpoint_properties();
void add_kquant_real_size_properties(std::vector<Property>& properties);

}  // namespace qc
