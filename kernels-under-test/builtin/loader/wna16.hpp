// The weight layout of moe_wna16, which takes sizes that other methods cannot.
#pragma once

#include <cstdint>

#include "builtin/loader/weights.hpp"

namespace builtin::loading {

/// Halves the groups, repeating their scales and zero points, until they divide `inputs`.
LoadedWeights with_groups_dividing(LoadedWeights weights, std::int64_t inputs);

/// moe_wna16 keeps codes in bytes, and the kernel reads words.
HostTensor words_as_bytes(HostTensor words);
HostTensor bytes_as_words(HostTensor bytes);

}  // namespace builtin::loading
