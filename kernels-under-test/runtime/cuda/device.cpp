#include "runtime/device.hpp"

#include <utility>

#include "runtime/hip.hpp"

namespace runtime {
namespace {

constexpr int kWarpSize = 32;

DeviceInfo card;
Fault* raised = nullptr;

bool lacks_code(cudaError_t status) {
  return status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion;
}

}  // namespace

void open_device(const std::string& architecture) {
  int count = 0;
  const cudaError_t found = cudaGetDeviceCount(&count);
  if (found != cudaSuccess || count == 0) {
    throw NoUsableCard(std::string("no NVIDIA card was found: ") +
                       cudaGetErrorString(found == cudaSuccess ? cudaErrorNoDevice : found));
  }
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, 0), "asking for its properties");
  if (raised == nullptr) check(cudaMallocHost(&raised, sizeof *raised), "opening it");
  *raised = Fault::kNone;

  const std::string name = architecture.empty() ? kDefaultPose : architecture;
  const cuda::Pose pose{matrix::family_of(name), raised};
  for (const void* copy : cuda::poses()) {
    const cudaError_t status = cudaMemcpyToSymbol(copy, &pose, sizeof pose);
    if (lacks_code(status)) {
      throw NoUsableCard("the card is not supported: it is an sm_" +
                         std::to_string(10 * properties.major + properties.minor) +
                         ", and CMAKE_CUDA_ARCHITECTURES was " QUANTCHECK_GPU_TARGETS);
    }
    check(status, "loading the kernels");
  }
  card = {name, name + ", emulated on " + properties.name, kWarpSize};
}

const DeviceInfo& device() {
  return card;
}

Fault take_fault() {
  return std::exchange(*raised, Fault::kNone);
}

}  // namespace runtime
