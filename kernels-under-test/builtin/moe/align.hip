#include "builtin/moe/kernels.hpp"

namespace builtin::moe {
namespace {

constexpr int kThreads = 64;
/// Up to here few experts get two tokens, and larger blocks would be mostly padding.
constexpr int kDecodeTokens = 4;

struct AlignArguments {
  const int* expert_ids;
  int slots;
  int block_size;
  int blocks;
  LocalExperts experts;
  /// [experts]: first a count, then the next free place of each expert.
  int* cursors;
  int* sorted_slots;
  int* block_experts;
};

__global__ void align_kernel(AlignArguments args) {
  const int thread = threadIdx.x;
  for (int i = thread; i < args.experts.total; i += kThreads) args.cursors[i] = 0;
  for (int i = thread; i < args.blocks; i += kThreads) args.block_experts[i] = -1;
  for (int i = thread; i < args.blocks * args.block_size; i += kThreads)
    args.sorted_slots[i] = args.slots;
  __syncthreads();

  for (int slot = thread; slot < args.slots; slot += kThreads) {
    const int expert = args.expert_ids[slot];
    if (expert != kNoExpert) atomicAdd(&args.cursors[expert], 1);
  }
  __syncthreads();

  if (thread == 0) {
    int block = 0;
    for (int expert = 0; expert < args.experts.total; ++expert) {
      const int end = block + blocks_for(args.cursors[expert], args.block_size);
      const int local = expert - args.experts.first;
      args.cursors[expert] = block * args.block_size;
      for (; block < end; ++block) {
        if (local >= 0 && local < args.experts.count) args.block_experts[block] = local;
      }
    }
  }
  __syncthreads();

  for (int slot = thread; slot < args.slots; slot += kThreads) {
    const int expert = args.expert_ids[slot];
    if (expert != kNoExpert) args.sorted_slots[atomicAdd(&args.cursors[expert], 1)] = slot;
  }
}

}  // namespace

AlignedSlots align_slots(const DeviceTensor& expert_ids, LocalExperts experts) {
  const int slots = static_cast<int>(element_count(expert_ids.shape()));
  const int block_size = expert_ids.size(0) <= kDecodeTokens ? 1 : kTileM;
  // Each expert pads its last block, and no block is empty.
  const int blocks = smaller(slots, (slots + experts.total * (block_size - 1)) / block_size);

  AlignedSlots aligned{{QC_INT32, {blocks, block_size}}, {QC_INT32, {blocks}}, block_size, slots};
  const DeviceTensor cursors(QC_INT32, {experts.total});
  runtime::launch(align_kernel, 1, kThreads,
                  AlignArguments{expert_ids.data<int>(), slots, block_size, blocks, experts,
                                 cursors.data<int>(), aligned.sorted_slots.data<int>(),
                                 aligned.block_experts.data<int>()});
  return aligned;
}

}  // namespace builtin::moe
