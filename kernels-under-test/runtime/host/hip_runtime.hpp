// The part of HIP that our kernels use, on the CPU.
#pragma once

#include <cstddef>
#include <utility>

#include "runtime/host/intrinsics.hpp"

// NOLINTBEGIN(readability-identifier-naming): these are HIP's names.

enum hipError_t { hipSuccess, hipErrorOutOfMemory, hipErrorInvalidConfiguration };
enum hipMemcpyKind { hipMemcpyHostToDevice, hipMemcpyDeviceToHost, hipMemcpyDeviceToDevice };

const char* hipGetErrorString(hipError_t status);
hipError_t hipGetLastError();
hipError_t hipDeviceSynchronize();
hipError_t hipMalloc(void** pointer, std::size_t bytes);
hipError_t hipFree(void* pointer);
hipError_t hipMemcpy(void* target, const void* source, std::size_t bytes, hipMemcpyKind kind);
hipError_t hipMemset(void* target, int byte, std::size_t bytes);

namespace runtime::host {
/// Sets the last error, and runs nothing, if a GPU would not accept these sizes.
void launch_checked(Dim3 grid, Dim3 block, const std::function<void()>& kernel);
}  // namespace runtime::host

template <class Kernel, class... Arguments>
void hipLaunchKernelGGL(Kernel kernel, dim3 grid, dim3 block, std::size_t /*shared_bytes*/,
                        std::nullptr_t /*stream*/, const Arguments&... arguments) {
  runtime::host::launch_checked(grid, block, [&] { kernel(arguments...); });
}

// NOLINTEND(readability-identifier-naming)
