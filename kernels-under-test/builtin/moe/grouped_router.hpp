#pragma once

#include "builtin/moe/kernels.hpp"

namespace builtin::moe {

/// The experts lie in `count` equal runs, and a token may use those of its `kept` best.
struct ExpertGroups {
  int count;
  int kept;
};

/// The router of DeepSeek-V3. A score is a logit's sigmoid. `bias`, float32 [experts], is added for
/// choosing groups and experts, and is no part of a weight. Every row is a real token.
void grouped_top_k(const DeviceTensor& logits, const DeviceTensor& bias, ExpertGroups groups,
                   RouterOptions options, const DeviceTensor& expert_ids,
                   const DeviceTensor& weights);

}  // namespace builtin::moe
