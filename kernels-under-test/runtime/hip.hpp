// The one header through which kernels see HIP, whichever back end is being built.
#pragma once

#include <stdexcept>
#include <string>

#include "runtime/fault.hpp"

#if defined(QUANTCHECK_ROCM)
#include "runtime/rocm/hip_runtime.hpp"
#elif defined(QUANTCHECK_CUDA)
#include "runtime/cuda/hip_runtime.hpp"
#else
#include "runtime/host/hip_runtime.hpp"
#endif

namespace runtime {

/// Throws, or ends the process if a kernel has left the GPU unusable to it.
[[noreturn]] void fail(hipError_t status, const char* action);

inline void check(hipError_t status, const char* action) {
  if (status != hipSuccess) fail(status, action);
}

/// Runs a kernel to its end. An empty grid runs nothing.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, const Arguments&... arguments) {
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
  hipLaunchKernelGGL(kernel, grid, block, 0, nullptr, arguments...);
  check(hipGetLastError(), "launching a kernel");
  check(hipDeviceSynchronize(), "running a kernel");
  if (const Fault fault = take_fault(); fault != Fault::kNone)
    throw std::runtime_error(std::string("running a kernel: ") + describe(fault));
}

}  // namespace runtime
