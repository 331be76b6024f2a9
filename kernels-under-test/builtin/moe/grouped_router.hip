// One block routes one token.

#include <quantcheck/mutation.hpp>

#include "builtin/moe/kernels.hpp"
#include "builtin/support/errors.hpp"

namespace builtin::moe {
namespace {

constexpr int kThreads = 64;
constexpr int kMostExperts = 1024;

__device__ float sigmoid(float x) {
  return 1 / (1 + expf(-x));
}

/// How many keys come before this one. Ties go to the lower index.
__device__ int rank_of(const float* keys, int count, int index) {
  int rank = 0;
  for (int other = 0; other < count; ++other) {
    if (other < index ? keys[other] >= keys[index] : keys[other] > keys[index]) ++rank;
  }
  return rank;
}

__device__ float sum_of_best_two(const float* keys, int count) {
  float sum = 0;
  for (int i = 0; i < count; ++i) {
    if (rank_of(keys, count, i) < 2) sum += keys[i];
  }
  return sum;
}

__global__ void grouped_top_k_kernel(MatrixView logits, const float* bias, ExpertGroups groups,
                                     RouterOptions options, int* expert_ids, MatrixView weights) {
  __shared__ float keys[kMostExperts];
  __shared__ float group_keys[kMostExperts];
  __shared__ float chosen[kMostExperts];
  const std::int64_t token = blockIdx.x;
  const int experts = static_cast<int>(logits.cols);
  const int size = experts / groups.count;

  for (int expert = threadIdx.x; expert < experts; expert += kThreads)
    keys[expert] = sigmoid(logits.load(token, expert)) + bias[expert];
  __syncthreads();
  for (int first = threadIdx.x * size; first < experts; first += kThreads * size)
    group_keys[first / size] = sum_of_best_two(keys + first, size);
  __syncthreads();
  for (int expert = threadIdx.x; expert < experts; expert += kThreads) {
    if (rank_of(group_keys, groups.count, expert / size) >= groups.kept) keys[expert] = -INFINITY;
  }
  __syncthreads();
  for (int expert = threadIdx.x; expert < experts; expert += kThreads) {
    const int choice = rank_of(keys, experts, expert);
    if (choice >= weights.cols) continue;
    expert_ids[token * weights.cols + choice] = expert;
    chosen[choice] = sigmoid(logits.load(token, expert));
    if (QC_MUTANT("router-bias-kept-in-weights")) chosen[choice] = keys[expert];
  }
  __syncthreads();

  if (threadIdx.x != 0) return;
  float total = 0;
  for (int choice = 0; choice < weights.cols; ++choice) total += chosen[choice];
  const float factor = options.renormalize ? options.scaling / total : options.scaling;
  for (int choice = 0; choice < weights.cols; ++choice)
    weights.store(token, choice, factor * chosen[choice]);
}

}  // namespace

void grouped_top_k(const DeviceTensor& logits, const DeviceTensor& bias, ExpertGroups groups,
                   RouterOptions options, const DeviceTensor& expert_ids,
                   const DeviceTensor& weights) {
  refuse_unless(logits.size(1) <= kMostExperts, "more than {} experts in groups", kMostExperts);
  runtime::launch(grouped_top_k_kernel, logits.size(0), kThreads, logits.matrix(),
                  bias.data<float>(), groups, options, expert_ids.data<int>(), weights.matrix());
}

}  // namespace builtin::moe
