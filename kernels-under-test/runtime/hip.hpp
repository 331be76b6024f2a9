// The one header through which kernels see HIP, whichever back end is being built.
#pragma once

#include <stdexcept>
#include <string>

#include "runtime/host/hip_runtime.hpp"

namespace runtime {

inline void check(hipError_t status, const char* action) {
  if (status == hipSuccess) return;
  throw std::runtime_error(std::string(action) + ": " + hipGetErrorString(status));
}

/// Runs a kernel to its end. An empty grid runs nothing.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, const Arguments&... arguments) {
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
  hipLaunchKernelGGL(kernel, grid, block, 0, nullptr, arguments...);
  check(hipGetLastError(), "launching a kernel");
  check(hipDeviceSynchronize(), "running a kernel");
}

}  // namespace runtime
