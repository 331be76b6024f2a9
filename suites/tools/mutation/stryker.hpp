// Reports in the schema of Stryker's mutation-testing-elements, which its viewer reads.
#pragma once

#include <filesystem>
#include <vector>

#include "suites/tools/mutation/kill_matrix.hpp"
#include "suites/tools/mutation/source/campaign.hpp"

namespace qc {

Json stryker_report(const std::vector<JudgedMutant>& mutants);
/// A hook is compiled in, and its source may be absent, so each bug is placed in its record.
Json stryker_report(const KillMatrix& matrix);

}  // namespace qc
