#include <quantcheck/mutation.hpp>

#include "builtin/moe/kernels.hpp"

namespace builtin::moe {
namespace {

constexpr int kThreads = 64;

__global__ void weighted_sum_kernel(MatrixView expert_outputs, MatrixView weights,
                                    MatrixView output) {
  const std::int64_t token = blockIdx.x;
  if (QC_MUTANT("stale-output-hides-partial-write")) output.cols -= output.cols % kThreads;
  for (int col = threadIdx.x; col < output.cols; col += kThreads) {
    float sum = 0;
    for (int choice = 0; choice < weights.cols; ++choice) {
      sum += weights.load(token, choice) * expert_outputs.load(token * weights.cols + choice, col);
    }
    output.store(token, col, sum);
  }
}

}  // namespace

void weighted_sum(const DeviceTensor& expert_outputs, const DeviceTensor& weights,
                  const DeviceTensor& output) {
  runtime::launch(weighted_sum_kernel, output.size(0), kThreads, expert_outputs.matrix(),
                  weights.matrix(), output.matrix());
}

}  // namespace builtin::moe
