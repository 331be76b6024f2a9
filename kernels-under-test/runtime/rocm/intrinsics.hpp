// What HIP gives to device code, from Clang's builtins alone.
//
// Debian's HIP headers and device libraries are older than the GPUs that we build for. With this
// in their place, one Clang compiles every kernel for every GPU. A ROCm install does not use it.
#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include <hip/hip_runtime_api.h>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): these are HIP's names.

#define __launch_bounds__(threads, ...) __attribute__((amdgpu_flat_work_group_size(1, threads)))
#define hipLaunchKernelGGL(kernel, grid, block, shared_bytes, stream, ...) \
  kernel<<<grid, block, shared_bytes, stream>>>(__VA_ARGS__)

#define threadIdx                                                          \
  dim3(__builtin_amdgcn_workitem_id_x(), __builtin_amdgcn_workitem_id_y(), \
       __builtin_amdgcn_workitem_id_z())
#define blockIdx                                                             \
  dim3(__builtin_amdgcn_workgroup_id_x(), __builtin_amdgcn_workgroup_id_y(), \
       __builtin_amdgcn_workgroup_id_z())
#define blockDim                                                                 \
  dim3(__builtin_amdgcn_workgroup_size_x(), __builtin_amdgcn_workgroup_size_y(), \
       __builtin_amdgcn_workgroup_size_z())
#define gridDim                                                                                  \
  dim3(__builtin_amdgcn_grid_size_x() / blockDim.x, __builtin_amdgcn_grid_size_y() / blockDim.y, \
       __builtin_amdgcn_grid_size_z() / blockDim.z)

#ifdef __GFX9__
inline constexpr int warpSize = 64;
#else
inline constexpr int warpSize = 32;
#endif

__device__ inline int __lane_id() {
  return __builtin_amdgcn_mbcnt_hi(~0U, __builtin_amdgcn_mbcnt_lo(~0U, 0));
}

__device__ inline void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

__device__ inline void __threadfence() {
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
}

template <class T>
__device__ T __shfl(T value, int source_lane, int width = warpSize) {
  const int source = (__lane_id() & -width) + (source_lane & (width - 1));
  int words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof value);
  for (int& word : words) word = __builtin_amdgcn_ds_bpermute(4 * source, word);
  __builtin_memcpy(&value, words, sizeof value);
  return value;
}

__device__ inline std::uint64_t __ballot(int predicate) {
  return __builtin_amdgcn_ballot_w64(predicate != 0);
}

#define QC_ATOMIC(name, builtin)                                                \
  template <class T>                                                            \
  __device__ T name(T* address, std::type_identity_t<T> value) {                \
    return builtin(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); \
  }
QC_ATOMIC(atomicAdd, __hip_atomic_fetch_add)
QC_ATOMIC(atomicExch, __hip_atomic_exchange)
QC_ATOMIC(atomicMax, __hip_atomic_fetch_max)
QC_ATOMIC(atomicMin, __hip_atomic_fetch_min)
QC_ATOMIC(atomicOr, __hip_atomic_fetch_or)
#undef QC_ATOMIC

template <class T>
__device__ T atomicCAS(T* address, std::type_identity_t<T> expected,
                       std::type_identity_t<T> desired) {
  __hip_atomic_compare_exchange_strong(address, &expected, desired, __ATOMIC_RELAXED,
                                       __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  return expected;
}

// The functions that LLVM expands by itself. Any other needs a device library, and will not
// compile.
#define QC_UNARY(name)                    \
  __device__ inline float name(float x) { \
    return __builtin_##name(x);           \
  }
#define QC_BINARY(name, Second)                     \
  __device__ inline float name(float x, Second y) { \
    return __builtin_##name(x, y);                  \
  }
QC_UNARY(ceilf)
QC_UNARY(exp2f)
QC_UNARY(expf)
QC_UNARY(fabsf)
QC_UNARY(floorf)
QC_UNARY(log2f)
QC_UNARY(logf)
QC_UNARY(nearbyintf)
QC_UNARY(rintf)
QC_UNARY(roundf)
QC_UNARY(sqrtf)
QC_UNARY(truncf)
QC_BINARY(copysignf, float)
QC_BINARY(fmaxf, float)
QC_BINARY(fminf, float)
QC_BINARY(frexpf, int*)
QC_BINARY(ldexpf, int)
#undef QC_UNARY
#undef QC_BINARY

__device__ inline float fmaf(float x, float y, float z) {
  return __builtin_fmaf(x, y, z);
}

__device__ inline float rsqrtf(float x) {
  return 1 / sqrtf(x);
}

// The compiler has no code for these two. Their errors are absolute, of a few units of 1e-7.

__device__ inline float tanhf(float x) {
  return 1 - 2 / (expf(2 * x) + 1);
}

/// Abramowitz and Stegun, 7.1.26.
__device__ inline float erff(float x) {
  const float t = 1 / (1 + 0.3275911F * fabsf(x));
  const float series =
      0.254829592F +
      t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F)));
  return copysignf(1 - t * series * expf(-x * x), x);
}

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

#include "runtime/shuffles.hpp"
