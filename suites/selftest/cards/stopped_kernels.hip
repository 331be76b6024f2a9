// A correct moe.reduce, after the step that `--set flaw=NAME` names. The interpreter stops each of
// those, and the plug-in does with the error what `--set on_error=ignore|abort` says.

#include <cstdlib>
#include <string>

#include <quantcheck/plugin.h>

#include "runtime/device_buffer.hpp"
#include "runtime/hip.hpp"

namespace {

std::string flaw;
bool aborts = false;

__global__ void read_far_away(float* values) {
  values[0] = values[1 << 28];
}

__global__ void wait_for_zero(const volatile int* flag) {
  while (*flag != 0) continue;
}

/// The interpreter has no thread trace.
__global__ void trace() {
  asm volatile("s_ttracedata");
}

__global__ void weighted_sum(const float* input, const float* weights, float* output, int top_k,
                             int hidden) {
  const int token = blockIdx.x;
  for (int channel = threadIdx.x; channel < hidden; channel += blockDim.x) {
    float sum = 0;
    for (int slot = token * top_k; slot < (token + 1) * top_k; ++slot)
      sum += weights[slot] * input[slot * hidden + channel];
    output[token * hidden + channel] = sum;
  }
}

hipError_t take_flawed_step(int tokens) {
  // Its bytes are all ones.
  const runtime::DeviceBuffer word(sizeof(float));
  if (flaw == "stray-read") read_far_away<<<1, 1>>>(reinterpret_cast<float*>(word.data()));
  if (flaw == "endless") wait_for_zero<<<1, 1>>>(reinterpret_cast<int*>(word.data()));
  if (flaw == "instruction" || (flaw == "instruction-in-decode" && tokens == 1)) trace<<<1, 1>>>();
  hipIpcMemHandle_t handle;
  const hipError_t status =
      flaw == "call" ? hipIpcGetMemHandle(&handle, word.data()) : hipGetLastError();
  if (status != hipSuccess && aborts) std::abort();
  return status;
}

runtime::DeviceBuffer on_device(const qc_tensor* matrix) {
  return {matrix->data, matrix->shape[0] * matrix->shape[1] * sizeof(float)};
}

qc_status reduce(qc_call* call) {
  const qc_tensor* output = call->tensor(call, "output");
  const qc_tensor* weights = call->tensor(call, "topk_weights");
  const int tokens = output->shape[0];
  if (take_flawed_step(tokens) != hipSuccess) return QC_OK;

  const runtime::DeviceBuffer slots = on_device(call->tensor(call, "input"));
  const runtime::DeviceBuffer factors = on_device(weights);
  const runtime::DeviceBuffer sums = on_device(output);
  runtime::launch(weighted_sum, tokens, 64, reinterpret_cast<const float*>(slots.data()),
                  reinterpret_cast<const float*>(factors.data()),
                  reinterpret_cast<float*>(sums.data()), weights->shape[1], output->shape[1]);
  sums.download(output->data);
  return QC_OK;
}

}  // namespace

qc_status quantcheck_plugin_v1(qc_registry* registry) {
  flaw = registry->option(registry, "flaw", "none");
  aborts = registry->option(registry, "on_error", "ignore") == std::string("abort");
  registry->offer(registry, "moe.reduce", reduce);
  registry->declare(registry, "dtypes", "float32");
  return QC_OK;
}
