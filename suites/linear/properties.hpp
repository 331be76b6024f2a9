// The parts of this folder, which contract.cpp lists.
#pragma once

#include <vector>

#include "suites/common/fp8_support.hpp"

namespace qc {

std::vector<Property> linear_properties();
std::vector<Property> linear_stress_properties();
std::vector<Property> linear_real_model_properties();
std::vector<Property> fp8_gemm_properties();
std::vector<PlainOutput> plain_gemm_outputs(const Params& params, Trial& trial);
std::vector<Property> block_matmul_properties();

}  // namespace qc
