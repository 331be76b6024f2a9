// HIP itself.
#pragma once

#if !defined(__HIP__)
#include <hip/hip_runtime_api.h>
#elif defined(QUANTCHECK_BARE_CLANG)
#include "runtime/rocm/intrinsics.hpp"
#else
#include <hip/hip_runtime.h>
#endif

namespace runtime {

constexpr bool is_kernel_fault(hipError_t status) {
  return status == hipErrorIllegalAddress || status == hipErrorLaunchFailure ||
         status == hipErrorAssert;
}

constexpr bool is_gpu_lost(hipError_t status) {
  return status == hipErrorNoDevice || status == hipErrorInvalidDevice ||
         status == hipErrorDeinitialized || status == hipErrorContextIsDestroyed ||
         status == hipErrorECCNotCorrectable;
}

}  // namespace runtime
