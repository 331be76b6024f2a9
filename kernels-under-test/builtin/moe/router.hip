// One wave routes one token.

#include <quantcheck/mutation.hpp>

#include "builtin/moe/kernels.hpp"
#include "runtime/device.hpp"

namespace builtin::moe {
namespace {

struct Candidate {
  float logit;
  int expert;

  /// Ties go to the lower index.
  __device__ bool precedes(Candidate other) const {
    if (QC_MUTANT("tied-experts-skipped") && logit > -INFINITY) return logit > other.logit;
    return logit > other.logit || (logit == other.logit && expert < other.expert);
  }
};

/// The best expert among those that `previous` precedes, in every lane.
__device__ Candidate next_best(const MatrixView& logits, Candidate previous) {
  Candidate best{-INFINITY, static_cast<int>(logits.cols)};
  for (int expert = threadIdx.x; expert < logits.cols; expert += warpSize) {
    const float logit = logits.load(blockIdx.x, expert);
    // A NaN precedes nothing, so a row of them would choose no expert.
    Candidate candidate{logit != logit ? -INFINITY : logit, expert};
    if (QC_MUTANT("nan-row-sentinel-expert-id")) candidate.logit = logit;
    if (previous.precedes(candidate) && candidate.precedes(best)) best = candidate;
  }
  for (int distance = warpSize / 2; distance > 0; distance /= 2) {
    const Candidate other{__shfl_xor(best.logit, distance), __shfl_xor(best.expert, distance)};
    if (other.precedes(best)) best = other;
  }
  return best;
}

__device__ float weight_of(float logit, float highest, float total, const RouterOptions& options) {
  if (QC_MUTANT("raw-logits-as-router-weights") && !options.renormalize) return logit;
  const float share = expf(logit - highest) / total;
  if (QC_MUTANT("routed-scaling-inside-renormalize") && !options.renormalize) return share;
  return options.scaling * share;
}

__global__ void softmax_top_k_kernel(MatrixView logits, RouterOptions options, int* expert_ids,
                                     MatrixView weights) {
  const std::int64_t token = blockIdx.x;
  int* const ids = expert_ids + token * weights.cols;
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
    if (threadIdx.x == 0) ids[choice] = chosen.expert;
  }
  if (options.renormalize) total = chosen_total;
  for (int choice = 0; threadIdx.x == 0 && choice < weights.cols; ++choice) {
    weights.store(token, choice,
                  weight_of(logits.load(token, ids[choice]), highest, total, options));
    if (token >= options.real_tokens) ids[choice] = kNoExpert;
  }
}

}  // namespace

void softmax_top_k(const DeviceTensor& logits, RouterOptions options,
                   const DeviceTensor& expert_ids, const DeviceTensor& weights) {
  MatrixView view = logits.matrix();
  if (QC_MUTANT("bf16-logits-read-as-fp32") && view.dtype == QC_BFLOAT16) view.dtype = QC_FLOAT32;
  if (QC_MUTANT("padding-rows-keep-expert-ids")) options.real_tokens = view.rows;
  runtime::launch(softmax_top_k_kernel, view.rows, runtime::device().wave_size, view, options,
                  expert_ids.data<int>(), weights.matrix());
}

}  // namespace builtin::moe
