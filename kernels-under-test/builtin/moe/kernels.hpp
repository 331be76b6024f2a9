// The MoE kernels. A "slot" is one of a token's top-k choices: token * top_k + choice.
#pragma once

#include <cmath>
#include <string>

#include "builtin/linear/kernel_weights.hpp"
#include "builtin/support/tensor.hpp"

namespace builtin::moe {

/// The grouped GEMM's tile: what one block takes of M, which counts slots, of N and of K.
inline constexpr int kTileM = 4;
inline constexpr int kTileN = 64;
inline constexpr int kTileK = 256;
/// The id in a slot that only pads the batch.
inline constexpr int kNoExpert = -1;

/// The experts [first, first + count) of the model's `total`.
struct LocalExperts {
  int first = 0;
  int count = 0;
  int total = 0;
};

/// Slots grouped by expert, in blocks of one expert each.
struct AlignedSlots {
  /// int32. A block's unused places hold `slots`.
  DeviceTensor sorted_slots;
  /// int32: each block's index among the local experts, or -1 if it is unused or not local.
  DeviceTensor block_experts;
  int block_size;
  int slots;
};

/// `expert_ids` is int32 [M, top_k].
AlignedSlots align_slots(const DeviceTensor& expert_ids, LocalExperts experts);

struct GemmOptions {
  /// Slot s reads row s / slots_per_input and adds to row s / slots_per_output.
  int slots_per_input = 1;
  int slots_per_output = 1;
  /// Contiguous [M, top_k], or empty.
  DeviceTensor slot_weights;
  /// The part of K that one block sums, before its atomic add. 0: all.
  int k_slice = kTileK;
  bool round_weights = false;
  /// [E, N], or empty.
  DeviceTensor bias;
};

/// For each slot, output = weight * input · its expert's weightsᵀ. Other rows become zero.
void grouped_gemm(const DeviceTensor& input, const KernelWeights& weights,
                  const AlignedSlots& aligned, const GemmOptions& options,
                  const DeviceTensor& output);

/// What lies between an expert's two GEMMs.
struct Activation {
  enum class Kind { kSilu, kGelu, kGeluTanh, kRelu2, kGptOss };

  Kind kind = Kind::kSilu;
  /// The gate is at most this, and up is within it either way.
  float limit = INFINITY;

  /// Without a gate, the first GEMM gives only up.
  __host__ __device__ bool gated() const { return kind != Kind::kRelu2; }
};

/// By a config's `hidden_act` and `swiglu_limit`, of which 0 means none. Throws for another name.
Activation activation_named(const std::string& name, float limit);

/// [rows, 2I], or [rows, I] without a gate, to [rows, I].
void activate(const DeviceTensor& gate_up, Activation activation, const DeviceTensor& output);

/// [slots, H] and [M, top_k] to [M, H].
void weighted_sum(const DeviceTensor& expert_outputs, const DeviceTensor& weights,
                  const DeviceTensor& output);

/// hidden_states · weightᵀ + bias, for the few float outputs of a router or a gate. `bias` is
/// [1, N], or empty.
void project_logits(const DeviceTensor& hidden_states, const DeviceTensor& weight,
                    const DeviceTensor& bias, const DeviceTensor& logits);

/// Adds `shared` to `output`. `gate_logits` is [M, 1], whose sigmoid weighs it first, or empty.
void add_shared(const DeviceTensor& shared, const DeviceTensor& gate_logits,
                const DeviceTensor& output);

struct RouterOptions {
  bool renormalize;
  /// A last factor of every weight.
  float scaling;
  /// Later rows are padding.
  std::int64_t real_tokens;
};

/// [M, experts] to int32 and float32 [M, top_k].
void softmax_top_k(const DeviceTensor& logits, RouterOptions options,
                   const DeviceTensor& expert_ids, const DeviceTensor& weights);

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
