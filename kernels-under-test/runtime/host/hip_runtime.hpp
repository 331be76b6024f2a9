// The part of HIP that our kernels use, on the CPU.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstring>
#include <utility>

#include "runtime/host/scheduler.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): these are HIP's names.

#define __global__
#define __device__
#define __host__
#define __shared__ static thread_local

using dim3 = runtime::host::Dim3;
inline constexpr const dim3& threadIdx = runtime::host::position.thread;
inline constexpr const dim3& blockIdx = runtime::host::position.block;
inline constexpr const dim3& blockDim = runtime::host::position.block_size;
inline constexpr const dim3& gridDim = runtime::host::position.grid_size;
inline constexpr const int& warpSize = runtime::host::position.wave_size;

enum hipError_t { hipSuccess, hipErrorOutOfMemory, hipErrorInvalidConfiguration };
enum hipMemcpyKind { hipMemcpyHostToDevice, hipMemcpyDeviceToHost };

const char* hipGetErrorString(hipError_t status);
hipError_t hipGetLastError();
hipError_t hipDeviceSynchronize();
hipError_t hipMalloc(void** pointer, std::size_t bytes);
hipError_t hipFree(void* pointer);
hipError_t hipMemcpy(void* target, const void* source, std::size_t bytes, hipMemcpyKind kind);
hipError_t hipMemset(void* target, int byte, std::size_t bytes);

namespace runtime::host {
/// Sets the last error, and runs nothing, if a card would not accept these sizes.
void launch_checked(Dim3 grid, Dim3 block, const std::function<void()>& kernel);
}  // namespace runtime::host

template <class Kernel, class... Arguments>
void hipLaunchKernelGGL(Kernel kernel, dim3 grid, dim3 block, std::size_t /*shared_bytes*/,
                        std::nullptr_t /*stream*/, const Arguments&... arguments) {
  runtime::host::launch_checked(grid, block, [&] { kernel(arguments...); });
}

inline void __syncthreads() {
  runtime::host::barrier();
}

template <class T>
T __shfl(T value, int source_lane) {
  static_assert(sizeof(T) <= runtime::host::kExchangeBytes);
  const std::byte* lanes = runtime::host::exchange_in_wave(&value, sizeof value);
  std::memcpy(&value, lanes + (source_lane & (warpSize - 1)) * runtime::host::kExchangeBytes,
              sizeof value);
  return value;
}

template <class T>
T __shfl_xor(T value, int lane_mask) {
  const int source_lane = runtime::host::position.lane ^ lane_mask;
  return __shfl(value, source_lane < warpSize ? source_lane : runtime::host::position.lane);
}

// Fibers switch only at barriers and exchanges, so these need no lock.
template <class T>
T atomicAdd(T* address, T value) {
  return std::exchange(*address, *address + value);
}

template <class T>
T atomicCAS(T* address, T expected, T desired) {
  return std::exchange(*address, *address == expected ? desired : *address);
}

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
