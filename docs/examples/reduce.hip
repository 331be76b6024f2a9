// A HIP plug-in: the weighted sum of each token's experts. docs/emulate.md runs it with no GPU.

#include <stdexcept>

#include <hip/hip_runtime.h>
#include <quantcheck/plugin.h>

namespace {

constexpr int kThreads = 64;

__global__ void weighted_sum(const float* input, const float* weights, float* output, int top_k,
                             int hidden) {
  const long token = blockIdx.x;
  for (int channel = threadIdx.x; channel < hidden; channel += kThreads) {
    float sum = 0;
    for (long slot = token * top_k; slot < (token + 1) * top_k; ++slot)
      sum += weights[slot] * input[slot * hidden + channel];
    output[token * hidden + channel] = sum;
  }
}

void check(hipError_t status) {
  if (status != hipSuccess) throw std::runtime_error(hipGetErrorString(status));
}

/// A copy of a float32 matrix on the device.
class OnDevice {
 public:
  explicit OnDevice(const qc_tensor* host)
      : host_(host->data), bytes_(host->shape[0] * host->shape[1] * sizeof(float)) {
    check(hipMalloc(&data_, bytes_));
    check(hipMemcpy(data_, host_, bytes_, hipMemcpyHostToDevice));
  }
  ~OnDevice() { static_cast<void>(hipFree(data_)); }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;

  float* data() const { return static_cast<float*>(data_); }
  void copy_back() const { check(hipMemcpy(host_, data_, bytes_, hipMemcpyDeviceToHost)); }

 private:
  void* host_;
  size_t bytes_;
  void* data_ = nullptr;
};

qc_status reduce(qc_call* call) {
  const int64_t tokens = call->tensor(call, "output")->shape[0];
  const int64_t hidden = call->tensor(call, "output")->shape[1];
  const int64_t top_k = call->tensor(call, "topk_weights")->shape[1];
  if (tokens == 0) return QC_OK;

  const OnDevice input(call->tensor(call, "input"));
  const OnDevice weights(call->tensor(call, "topk_weights"));
  const OnDevice output(call->tensor(call, "output"));
  weighted_sum<<<tokens, kThreads>>>(input.data(), weights.data(), output.data(), top_k, hidden);
  check(hipGetLastError());
  output.copy_back();
  return QC_OK;
}

}  // namespace

qc_status quantcheck_plugin_v1(qc_registry* registry) {
  int devices = 0;
  if (hipGetDeviceCount(&devices) != hipSuccess || devices == 0)
    return registry->refuse(registry, "there is no AMD GPU; give --emulate ARCH");
  registry->offer(registry, "moe.reduce", reduce);
  registry->declare(registry, "dtypes", "float32");
  return QC_OK;
}
