// What a block computes before and after its experts. One block of threads takes one token.

#include "builtin/moe/kernels.hpp"

namespace builtin::moe {
namespace {

constexpr int kThreads = 64;

MatrixView matrix_or_none(const DeviceTensor& tensor) {
  return tensor.empty() ? MatrixView() : tensor.matrix();
}

__global__ void project_logits_kernel(MatrixView hidden_states, MatrixView weight, MatrixView bias,
                                      MatrixView logits) {
  const std::int64_t token = blockIdx.x;
  for (int output = threadIdx.x; output < logits.cols; output += kThreads) {
    float sum = bias.data == nullptr ? 0 : bias.load(0, output);
    for (int k = 0; k < weight.cols; ++k)
      sum += hidden_states.load(token, k) * weight.load(output, k);
    logits.store(token, output, sum);
  }
}

__global__ void add_shared_kernel(MatrixView shared, MatrixView gate_logits, MatrixView output) {
  const std::int64_t token = blockIdx.x;
  const float gate = gate_logits.data == nullptr ? 1 : 1 / (1 + expf(-gate_logits.load(token, 0)));
  for (int col = threadIdx.x; col < output.cols; col += kThreads)
    output.store(token, col, output.load(token, col) + gate * shared.load(token, col));
}

}  // namespace

void project_logits(const DeviceTensor& hidden_states, const DeviceTensor& weight,
                    const DeviceTensor& bias, const DeviceTensor& logits) {
  runtime::launch(project_logits_kernel, logits.size(0), kThreads, hidden_states.matrix(),
                  weight.matrix(), matrix_or_none(bias), logits.matrix());
}

void add_shared(const DeviceTensor& shared, const DeviceTensor& gate_logits,
                const DeviceTensor& output) {
  runtime::launch(add_shared_kernel, output.size(0), kThreads, shared.matrix(),
                  matrix_or_none(gate_logits), output.matrix());
}

}  // namespace builtin::moe
