#include "runtime/device.hpp"

#include <utility>

#include "runtime/hip.hpp"

namespace runtime {
namespace {

constexpr int kWarpSize = 32;

DeviceInfo gpu;
Fault* raised = nullptr;

bool lacks_code(cudaError_t status) {
  return status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion;
}

}  // namespace

void open_device(const std::string& architecture) {
  int count = 0;
  const cudaError_t found = cudaGetDeviceCount(&count);
  if (found != cudaSuccess || count == 0) {
    throw NoUsableGpu(std::string("no NVIDIA GPU was found: ") +
                      cudaGetErrorString(found == cudaSuccess ? cudaErrorNoDevice : found));
  }
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, 0), "asking for its properties");
  if (raised == nullptr) check(cudaMallocHost(&raised, sizeof *raised), "opening it");
  *raised = Fault::kNone;

  const std::string name = architecture.empty() ? kDefaultArchitecture : architecture;
  const cuda::Emulated emulated{matrix::family_of(name), raised};
  for (const void* copy : cuda::emulated_copies()) {
    const cudaError_t status = cudaMemcpyToSymbol(copy, &emulated, sizeof emulated);
    if (lacks_code(status)) {
      throw NoUsableGpu("the GPU is not supported: it is an sm_" +
                        std::to_string(10 * properties.major + properties.minor) +
                        ", and CMAKE_CUDA_ARCHITECTURES was " QUANTCHECK_GPU_TARGETS);
    }
    check(status, "loading the kernels");
  }
  gpu = {name, name + ", emulated on " + properties.name, kWarpSize, "cuda"};
}

const DeviceInfo& device() {
  return gpu;
}

Fault take_fault() {
  return std::exchange(*raised, Fault::kNone);
}

}  // namespace runtime
