#pragma once

#include "builtin/loader/planner.hpp"
#include "builtin/moe/loader.hpp"

namespace builtin::loading {

// One rank's share of a module, read as it was chosen to be, and ready for process_weights().
// These throw if the checkpoint's tensors are not what that choice needs.

LoadedWeights load_linear(Checkpoint& checkpoint, const Module& module, const Choice& choice,
                          Rank tp);
/// For experts that are stored one by one.
moe::LoadedLayer load_experts(Checkpoint& checkpoint, const Module& module, const Choice& choice,
                              Rank tp);

}  // namespace builtin::loading
