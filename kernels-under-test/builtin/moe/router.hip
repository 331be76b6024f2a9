// One wave routes one token.

#include "builtin/moe/kernels.hpp"
#include "runtime/device.hpp"

namespace builtin::moe {
namespace {

struct Candidate {
  float logit;
  int expert;

  /// Ties go to the lower index.
  __device__ bool precedes(Candidate other) const {
    return logit > other.logit || (logit == other.logit && expert < other.expert);
  }
};

/// The best expert among those that `previous` precedes, in every lane.
__device__ Candidate next_best(const MatrixView& logits, Candidate previous) {
  Candidate best{-INFINITY, static_cast<int>(logits.cols)};
  for (int expert = threadIdx.x; expert < logits.cols; expert += warpSize) {
    const Candidate candidate{logits.load(blockIdx.x, expert), expert};
    if (previous.precedes(candidate) && candidate.precedes(best)) best = candidate;
  }
  for (int distance = warpSize / 2; distance > 0; distance /= 2) {
    const Candidate other{__shfl_xor(best.logit, distance), __shfl_xor(best.expert, distance)};
    if (other.precedes(best)) best = other;
  }
  return best;
}

__global__ void softmax_top_k_kernel(MatrixView logits, bool renormalize, int* expert_ids,
                                     MatrixView weights) {
  const std::int64_t token = blockIdx.x;
  Candidate chosen{INFINITY, -1};
  const float highest = next_best(logits, chosen).logit;

  float total = 0;
  for (int expert = threadIdx.x; expert < logits.cols; expert += warpSize) {
    total += expf(logits.load(token, expert) - highest);
  }
  for (int distance = warpSize / 2; distance > 0; distance /= 2)
    total += __shfl_xor(total, distance);

  float chosen_total = 0;
  for (int choice = 0; choice < weights.cols; ++choice) {
    chosen = next_best(logits, chosen);
    chosen_total += expf(chosen.logit - highest);
    if (threadIdx.x == 0) expert_ids[token * weights.cols + choice] = chosen.expert;
  }
  for (int choice = 0; threadIdx.x == 0 && choice < weights.cols; ++choice) {
    const float logit = logits.load(token, expert_ids[token * weights.cols + choice]);
    weights.store(token, choice, expf(logit - highest) / (renormalize ? chosen_total : total));
  }
}

}  // namespace

void softmax_top_k(const DeviceTensor& logits, bool renormalize, const DeviceTensor& expert_ids,
                   const DeviceTensor& weights) {
  runtime::launch(softmax_top_k_kernel, logits.size(0), runtime::device().wave_size,
                  logits.matrix(), renormalize, expert_ids.data<int>(), weights.matrix());
}

}  // namespace builtin::moe
