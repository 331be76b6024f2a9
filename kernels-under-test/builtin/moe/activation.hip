#include "builtin/moe/kernels.hpp"

namespace builtin::moe {
namespace {

constexpr int kThreads = 64;

__global__ void silu_and_multiply_kernel(MatrixView gate_up, MatrixView output) {
  for (int unit = threadIdx.x; unit < output.cols; unit += kThreads) {
    const float gate = gate_up.load(blockIdx.x, unit);
    const float up = gate_up.load(blockIdx.x, output.cols + unit);
    output.store(blockIdx.x, unit, gate / (1 + expf(-gate)) * up);
  }
}

}  // namespace

void silu_and_multiply(const DeviceTensor& gate_up, const DeviceTensor& output) {
  runtime::launch(silu_and_multiply_kernel, output.size(0), kThreads, gate_up.matrix(),
                  output.matrix());
}

}  // namespace builtin::moe
