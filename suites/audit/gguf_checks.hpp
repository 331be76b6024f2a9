#pragma once

#include "references/formats/gguf/file.hpp"
#include "suites/audit/findings.hpp"
#include "suites/audit/model.hpp"

namespace qc::audit {

struct ModuleCounts {
  Index quantized = 0;
  Index floats = 0;
};

/// Compares a GGUF file's tensors with its metadata, with each other and with the ranks.
/// docs/gguf.md lists the findings.
ModuleCounts check_gguf(const GgufFile& file, Ranks ranks, Findings& findings);

}  // namespace qc::audit
