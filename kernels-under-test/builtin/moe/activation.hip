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

__global__ void clamped_swiglu_kernel(MatrixView gate_up, float limit, MatrixView output) {
  for (int unit = threadIdx.x; unit < output.cols; unit += kThreads) {
    const float gate = smaller(gate_up.load(blockIdx.x, unit), limit);
    const float up = -smaller(-smaller(gate_up.load(blockIdx.x, output.cols + unit), limit), limit);
    output.store(blockIdx.x, unit, gate / (1 + expf(-1.702F * gate)) * (up + 1));
  }
}

}  // namespace

void silu_and_multiply(const DeviceTensor& gate_up, const DeviceTensor& output) {
  runtime::launch(silu_and_multiply_kernel, output.size(0), kThreads, gate_up.matrix(),
                  output.matrix());
}

void clamped_swiglu(const DeviceTensor& gate_up, float limit, const DeviceTensor& output) {
  runtime::launch(clamped_swiglu_kernel, output.size(0), kThreads, gate_up.matrix(), limit,
                  output.matrix());
}

}  // namespace builtin::moe
