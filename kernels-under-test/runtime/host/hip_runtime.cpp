#include "runtime/host/hip_runtime.hpp"

#include <cstdlib>

#include <sys/mman.h>

#include "runtime/device.hpp"
#include "runtime/hip.hpp"
#include "runtime/host/race_check.hpp"

namespace {

constexpr unsigned kMostThreadsInBlock = 1024;
constexpr unsigned kMostBlocksInYOrZ = 65535;
constexpr std::size_t kAllocationAlignment = 256;
/// From here on, a signed 32-bit offset can wrap.
constexpr std::size_t kHugeBytes = std::size_t{1} << 31;

hipError_t last_error = hipSuccess;
runtime::DeviceInfo emulated_device;

/// Whole pages of any size.
std::size_t reserved_for(std::size_t bytes) {
  return (bytes / kHugeBytes + 1) * kHugeBytes;
}

void unmap_huge(void* usable, std::size_t bytes) {
  munmap(static_cast<std::byte*>(usable) - reserved_for(bytes), 2 * reserved_for(bytes));
}

/// Pages that cost nothing until they are touched, after a span as long that cannot be. An offset
/// that has wrapped lands there, and faults.
void* map_huge(std::size_t bytes) {
  void* start = mmap(nullptr, 2 * reserved_for(bytes), PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  void* usable = static_cast<std::byte*>(start) + reserved_for(bytes);
  madvise(usable, bytes, MADV_NOHUGEPAGE);
  if (mprotect(usable, bytes, PROT_READ | PROT_WRITE) == 0) return usable;
  unmap_huge(usable, bytes);
  return nullptr;
}

}  // namespace

namespace runtime {

void open_device(const std::string& architecture) {
  const std::string name = architecture.empty() ? kDefaultArchitecture : architecture;
  emulated_device = {name, name + ", emulated on the CPU", name.starts_with("gfx9") ? 64 : 32,
                     "host"};
}

const DeviceInfo& device() {
  return emulated_device;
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
  if (bytes >= kHugeBytes) {
    *pointer = map_huge(bytes);
    if (*pointer == nullptr) return hipErrorOutOfMemory;
  } else if (posix_memalign(pointer, kAllocationAlignment, bytes) != 0) {
    return hipErrorOutOfMemory;
  }
  runtime::host::race_check::add_allocation(*pointer, bytes);
  return hipSuccess;
}

hipError_t hipFree(void* pointer) {
  const std::size_t bytes = runtime::host::race_check::remove_allocation(pointer);
  if (bytes >= kHugeBytes) {
    unmap_huge(pointer, bytes);
  } else {
    std::free(pointer);
  }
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
