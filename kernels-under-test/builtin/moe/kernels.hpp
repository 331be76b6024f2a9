// The MoE kernels. A "slot" is one of a token's top-k choices: token * top_k + choice.
#pragma once

#include "builtin/moe/activation.hpp"
#include "builtin/moe/loader.hpp"
#include "builtin/moe/weights.hpp"
#include "builtin/support/tensor.hpp"

namespace builtin::moe {

/// The grouped GEMM's tile: slots, outputs and inputs of one block.
inline constexpr int kTileM = 4;
inline constexpr int kTileN = 64;
inline constexpr int kTileK = 256;
/// Inputs are dequantized eight at a time, and eight zero points share a word.
inline constexpr int kSizeMultiple = 8;
inline constexpr int kGroupMultiple = 32;
/// The id in a slot that only pads the batch.
inline constexpr int kNoExpert = -1;

/// Slots grouped by expert, in blocks of one expert each.
struct AlignedSlots {
  /// int32. A block's unused places hold `slots`.
  DeviceTensor sorted_slots;
  /// int32: each block's index among the local experts, or -1 if it is unused or not local.
  DeviceTensor block_experts;
  int block_size;
  int slots;
};

/// `expert_ids` is int32 [tokens, top_k].
AlignedSlots align_slots(const DeviceTensor& expert_ids, LocalExperts experts);

struct GemmOptions {
  /// Slot s reads row s / slots_per_input and adds to row s / slots_per_output.
  int slots_per_input = 1;
  int slots_per_output = 1;
  /// Contiguous [tokens, top_k], or empty.
  DeviceTensor slot_weights;
  /// Inputs summed by one block, before its atomic add. 0: all.
  int k_slice = kTileK;
  bool round_weights = false;
  /// [E, N], or empty.
  DeviceTensor bias;
};

/// For each slot, output = weight * input · its expert's weightsᵀ. Other rows become zero.
void grouped_gemm(const DeviceTensor& input, const KernelWeights& weights,
                  const AlignedSlots& aligned, const GemmOptions& options,
                  const DeviceTensor& output);

/// [slots, H] and [tokens, top_k] to [tokens, H].
void weighted_sum(const DeviceTensor& expert_outputs, const DeviceTensor& weights,
                  const DeviceTensor& output);

struct RouterOptions {
  bool renormalize;
  /// A last factor of every weight.
  float scaling;
  /// Later rows are padding.
  std::int64_t real_tokens;
};

/// [tokens, experts] to int32 and float32 [tokens, top_k].
void softmax_top_k(const DeviceTensor& logits, RouterOptions options,
                   const DeviceTensor& expert_ids, const DeviceTensor& weights);

}  // namespace builtin::moe
