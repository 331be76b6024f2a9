// The part of HIP that our kernels use, on CUDA.
#pragma once

#include <vector>

#include <cuda_runtime.h>

#include "runtime/fault.hpp"
#include "runtime/matrix_family.hpp"

#define hipError_t cudaError_t
#define hipSuccess cudaSuccess
#define hipMemcpyKind cudaMemcpyKind
#define hipMemcpyHostToDevice cudaMemcpyHostToDevice
#define hipMemcpyDeviceToHost cudaMemcpyDeviceToHost
#define hipMemcpyDeviceToDevice cudaMemcpyDeviceToDevice
#define hipGetErrorString cudaGetErrorString
#define hipGetLastError cudaGetLastError
#define hipDeviceSynchronize cudaDeviceSynchronize
#define hipMalloc cudaMalloc
#define hipFree cudaFree
#define hipMemcpy cudaMemcpy
#define hipMemset cudaMemset

namespace runtime {

constexpr bool is_kernel_fault(cudaError_t status) {
  return status == cudaErrorIllegalAddress || status == cudaErrorMisalignedAddress ||
         status == cudaErrorInvalidAddressSpace || status == cudaErrorIllegalInstruction ||
         status == cudaErrorHardwareStackError || status == cudaErrorInvalidPc ||
         status == cudaErrorLaunchFailure || status == cudaErrorAssert;
}

constexpr bool is_gpu_lost(cudaError_t status) {
  return status == cudaErrorNoDevice || status == cudaErrorInvalidDevice ||
         status == cudaErrorDevicesUnavailable || status == cudaErrorContextIsDestroyed ||
         status == cudaErrorECCUncorrectable;
}

namespace cuda {

/// What device code knows of the AMD GPU that this one emulates.
struct Emulated {
  matrix::Family family;
  /// In host memory that the GPU can write.
  Fault* fault;
};

/// The address of each file's copy of it. Device code is not linked across files.
inline std::vector<const Emulated*>& emulated_copies() {
  static std::vector<const Emulated*> copies;
  return copies;
}

}  // namespace cuda
}  // namespace runtime

#ifdef __CUDACC__
#include "runtime/cuda/intrinsics.hpp"
#endif
