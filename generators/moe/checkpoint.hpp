#pragma once

#include <filesystem>

#include "generators/moe/data.hpp"

namespace qc {

/// Writes the case's MoE block, router included, as that layer of a Qwen3-MoE checkpoint.
void write_moe_checkpoint(const std::filesystem::path& directory, const MoeCase& moe_case,
                          const std::vector<ExpertFacts>& experts);

}  // namespace qc
