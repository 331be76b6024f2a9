#pragma once

#include <filesystem>

#include "generators/cases/moe/data.hpp"

namespace qc {

/// What write_moe_checkpoint() writes.
struct MoeCheckpoint {
  Json config;
  TensorMap tensors;
};

/// The full name of the case's block, such as "model.layers.0.mlp".
std::string block_name(const MoeCase& moe_case);

MoeCheckpoint moe_checkpoint(const MoeCase& moe_case, const std::vector<QuantizedExpert>& experts);

/// The layer as `moe.experts` gets it, such as "gate_proj.codes" [E, I, H] in an unpacked layout.
TensorMap expert_tensors(const MoeCase& moe_case, const std::vector<QuantizedExpert>& experts);

/// Writes the case's MoE block, router included, as that layer of a Qwen3-MoE checkpoint.
void write_moe_checkpoint(const std::filesystem::path& directory, const MoeCase& moe_case,
                          const std::vector<QuantizedExpert>& experts);

}  // namespace qc
