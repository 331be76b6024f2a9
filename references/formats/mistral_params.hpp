// Mistral publishes its models with a params.json, and weights in files named "consolidated".
#pragma once

#include <filesystem>

#include "references/base/json.hpp"

namespace qc {

inline constexpr std::string_view kMistralParams = "params.json";

enum class WeightsForm { kNone, kMistral, kTransformers };

/// Of a folder's safetensors files. Where it has both forms, transformers' is the one that is read.
WeightsForm form_of_weights(const std::filesystem::path& folder);

/// The same settings under the keys of a config.json. Throws InputError, naming Mistral's key.
JsonView config_of_params(const JsonView& params);

}  // namespace qc
