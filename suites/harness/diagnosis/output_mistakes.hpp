#pragma once

#include "suites/harness/diagnosis/diagnoser.hpp"

namespace qc {

/// Tries the mistakes that any operation can make with a result that it has computed rightly.
void consider_output_mistakes(Diagnoser& diagnoser);

}  // namespace qc
