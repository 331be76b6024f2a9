#pragma once

#include <filesystem>
#include <string>

#include "builtin/moe/layer.hpp"

namespace builtin::moe {

/// The architectures whose blocks run_block() knows. Spaces part them.
inline constexpr const char* kBlockFamilies =
    "qwen3_moe mixtral qwen2_moe deepseek_v2 deepseek_v3 gpt_oss";

/// Loads a whole block, such as "model.layers.0.mlp", and sends [M, H] through its router, its
/// routed experts and its shared one.
void run_block(const std::filesystem::path& directory, const std::string& block,
               const Variant& variant, const DeviceTensor& hidden_states,
               const DeviceTensor& output);

}  // namespace builtin::moe
