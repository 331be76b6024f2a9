// The mistakes that are tried on a wrong output of a quantization operation.
// What each function is given must outlive what it returns.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "suites/common/producer.hpp"

namespace qc {

/// Ways to choose scales wrongly, each with the quantizer that does.
std::vector<std::pair<Cause, Quantizer>> mistaken_quantizers(const Quantizer& right);

/// For one of Producer::expected_plain().
Hypotheses plain_output_hypotheses(const Producer& producer, const std::string& name);

// `values` are what should reach the quantizer. `producer`, unless it is null, computes them.

Hypotheses scale_hypotheses(const Quantizer& quantizer, const Estimates& values,
                            const Producer* producer = nullptr);
Hypotheses code_hypotheses(const Quantizer& quantizer, const Estimates& values,
                           const Grid<double>& scales, const Producer* producer = nullptr);

}  // namespace qc
