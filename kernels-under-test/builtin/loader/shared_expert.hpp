// A shared expert can run as one more routed expert, if it is stored as they are.
#pragma once

#include <cstdint>
#include <optional>

#include "builtin/loader/checkpoint.hpp"
#include "builtin/loader/config.hpp"

namespace builtin::loading {

/// Decided once, for all of the model's own layers.
bool can_fuse_shared_expert(const ModelConfig& config, const Checkpoint& checkpoint);

/// What a fused shared expert is loaded as.
std::optional<Scheme> routed_scheme(const ModelConfig& config, std::int64_t layer);

}  // namespace builtin::loading
