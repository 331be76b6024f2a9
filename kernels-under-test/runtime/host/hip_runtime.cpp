#include "runtime/host/hip_runtime.hpp"

#include <cstdlib>

#include "runtime/device.hpp"
#include "runtime/hip.hpp"
#include "runtime/host/race_check.hpp"

namespace {

constexpr unsigned kMostThreadsInBlock = 1024;
constexpr unsigned kMostBlocksInYOrZ = 65535;
constexpr std::size_t kAllocationAlignment = 256;

hipError_t last_error = hipSuccess;
runtime::DeviceInfo posed_device;

}  // namespace

namespace runtime {

void open_device(const std::string& architecture) {
  const std::string name = architecture.empty() ? kDefaultPose : architecture;
  posed_device = {name, name + ", emulated on the CPU", name.starts_with("gfx9") ? 64 : 32};
}

const DeviceInfo& device() {
  return posed_device;
}

void host::launch_checked(Dim3 grid, Dim3 block, const std::function<void()>& kernel) {
  if (block.count() == 0 || block.count() > kMostThreadsInBlock || grid.y > kMostBlocksInYOrZ ||
      grid.z > kMostBlocksInYOrZ) {
    last_error = hipErrorInvalidConfiguration;
    return;
  }
  run_grid(grid, block, kernel);
}

void fail(hipError_t status, const char* action) {
  throw std::runtime_error(std::string(action) + ": " + hipGetErrorString(status));
}

}  // namespace runtime

const char* hipGetErrorString(hipError_t status) {
  switch (status) {
    case hipSuccess: return "no error";
    case hipErrorOutOfMemory: return "out of memory";
    case hipErrorInvalidConfiguration: return "invalid grid or block size";
  }
  return "unknown error";
}

hipError_t hipGetLastError() {
  return std::exchange(last_error, hipSuccess);
}

hipError_t hipDeviceSynchronize() {
  return hipSuccess;
}

hipError_t hipMalloc(void** pointer, std::size_t bytes) {
  if (posix_memalign(pointer, kAllocationAlignment, bytes) != 0) return hipErrorOutOfMemory;
  runtime::host::race_check::add_allocation(*pointer, bytes);
  return hipSuccess;
}

hipError_t hipFree(void* pointer) {
  runtime::host::race_check::remove_allocation(pointer);
  std::free(pointer);
  return hipSuccess;
}

hipError_t hipMemcpy(void* target, const void* source, std::size_t bytes, hipMemcpyKind /*kind*/) {
  if (bytes != 0) std::memcpy(target, source, bytes);
  return hipSuccess;
}

hipError_t hipMemset(void* target, int byte, std::size_t bytes) {
  std::memset(target, byte, bytes);
  return hipSuccess;
}
