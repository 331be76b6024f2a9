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

constexpr bool is_card_lost(cudaError_t status) {
  return status == cudaErrorNoDevice || status == cudaErrorInvalidDevice ||
         status == cudaErrorDevicesUnavailable || status == cudaErrorContextIsDestroyed ||
         status == cudaErrorECCUncorrectable;
}

namespace cuda {

/// What device code knows of the AMD card that this one poses as.
struct Pose {
  matrix::Family family;
  /// In host memory that the card can write.
  Fault* fault;
};

/// The address of each file's copy of the pose. Device code is not linked across files.
inline std::vector<const Pose*>& poses() {
  static std::vector<const Pose*> copies;
  return copies;
}

}  // namespace cuda
}  // namespace runtime

#ifdef __CUDACC__
#include "runtime/cuda/intrinsics.hpp"
#endif
