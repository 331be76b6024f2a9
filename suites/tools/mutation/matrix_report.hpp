#pragma once

#include <string>
#include <vector>

#include "suites/tools/mutation/kill_matrix.hpp"

namespace qc {

/// One table for each suite, with a legend.
std::string to_text(const KillMatrix& matrix);
Json to_json(const KillMatrix& matrix, const std::vector<std::string>& problems);

}  // namespace qc
