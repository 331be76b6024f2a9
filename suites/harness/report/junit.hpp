#pragma once

#include <string>

#include "references/base/json.hpp"

namespace qc {

/// A test case for each property or known bug in a report, and for each complaint about the whole.
std::string to_junit(const JsonView& report);

}  // namespace qc
