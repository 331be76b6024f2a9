#pragma once

#include <string>

#include "references/base/json.hpp"

namespace qc {

/// One page that needs nothing else: the files in page/, and the report for their script to show.
std::string to_html(const Json& report);

}  // namespace qc
