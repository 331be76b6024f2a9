#pragma once

#include <filesystem>

#include "generators/model/model.hpp"

namespace qc {

/// In a folder of their own, since some loaders read every safetensors file of a checkpoint's.
inline const std::filesystem::path kExpectedModules = "expected/modules.json";
inline const std::filesystem::path kExpectedOutputs = "expected/outputs.safetensors";

/// Writes the checkpoint, what each module should be loaded as, and the outputs of some layers.
void write_with_answers(const std::filesystem::path& directory, const GeneratedModel& model);

}  // namespace qc
