#pragma once

#include <vector>

#include "suites/tools/audit/findings.hpp"
#include "suites/tools/compare/outcome.hpp"
#include "suites/tools/compare/pairing.hpp"

namespace qc::compare {

/// One finding for each damaged module on disk, or one for all if the original is another model.
audit::Findings findings_of(const Pairing& pairing, const std::vector<Outcome>& outcomes);

}  // namespace qc::compare
