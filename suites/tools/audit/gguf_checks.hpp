#pragma once

#include "references/formats/gguf.hpp"
#include "suites/tools/audit/findings.hpp"
#include "suites/tools/audit/model.hpp"

namespace qc::audit {

struct ModuleCounts {
  Index quantized = 0;
  Index floats = 0;
};

/// Compares a GGUF model's tensors with its metadata, with each other and with the ranks. If the
/// file is one part of a split model, it reads the others too. docs/gguf.md lists the findings.
ModuleCounts check_gguf(const GgufFile& file, Ranks ranks, Findings& findings);

}  // namespace qc::audit
