// The parts of this folder, which contract.cpp lists.
#pragma once

#include <vector>

#include "suites/common/fp8_support.hpp"

namespace qc {

std::vector<Property> fp8_quant_properties();
std::vector<PlainOutput> plain_quant_outputs(const Params& params, Trial& trial);
std::vector<Property> fp8_exponent_properties();

inline constexpr const char* kSwizzle = "quantize.swizzle";
std::vector<Property> quantizer_properties();

}  // namespace qc
