// What `rocm` and `cuda` have in common.

#include <cstdio>
#include <cstdlib>

#include "runtime/device.hpp"
#include "runtime/hip.hpp"

namespace runtime {

void fail(hipError_t status, const char* action) {
  const std::string message = std::string(action) + ": " + hipGetErrorString(status);
  if (is_kernel_fault(status)) {
    // Every later call would fail too. A crash gets the next case a new worker.
    std::fprintf(stderr, "a kernel faulted; %s\n", message.c_str());
    std::abort();
  }
  if (is_gpu_lost(status)) throw GpuLost("the GPU was lost while " + message);
  static_cast<void>(hipGetLastError());  // Or the next launch would report this error as its own.
  throw std::runtime_error(message);
}

void set_schedule(std::uint64_t /*seed*/) {}

}  // namespace runtime
