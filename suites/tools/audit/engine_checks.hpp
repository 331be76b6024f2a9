#pragma once

#include <filesystem>

#include "suites/harness/worker/implementation.hpp"
#include "suites/tools/audit/model.hpp"

namespace qc::audit {

/// Asks an engine what it would quantize, and reports each disagreement with the tensors on disk.
/// Throws InputError if it cannot be asked.
void check_engine(const Model& model, const std::filesystem::path& checkpoint,
                  Implementation& engine, Findings& findings);

}  // namespace qc::audit
