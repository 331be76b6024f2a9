// Every file of ours names its format and its version.
#pragma once

#include <string>

#include "references/formats/json.hpp"

namespace qc {

/// Throws unless `document` is of this format, in a version that this release reads.
void require_format(const JsonView& document, const std::string& format, Index newest_version);

}  // namespace qc
