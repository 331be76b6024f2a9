// What HIP gives to device code and CUDA does not. Included by cuda/hip_runtime.hpp.
#pragma once

#include <cmath>
#include <cstdint>

#define hipLaunchKernelGGL(kernel, grid, block, shared_bytes, stream, ...) \
  kernel<<<grid, block, shared_bytes, stream>>>(__VA_ARGS__)

// CUDA's headers may declare these names, for GPUs that it no longer supports.
#define __shfl hip_shfl
#define __shfl_xor hip_shfl_xor
#define __shfl_down hip_shfl_down
#define __shfl_up hip_shfl_up
#define __ballot hip_ballot
#define __any hip_any
#define __all hip_all

namespace runtime::cuda {

/// Lanes that have returned are not waited for.
inline constexpr unsigned kAllLanes = ~0U;

static __constant__ Emulated emulated;
[[maybe_unused]] static const bool kEmulatedListed = (emulated_copies().push_back(&emulated), true);

}  // namespace runtime::cuda

__device__ inline int __lane_id() {
  return ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) % 32;
}

template <class T>
__device__ T __shfl(T value, int source_lane, int width = warpSize) {
  int words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof value);
  // A kernel written for 64 lanes may ask for a width that CUDA leaves undefined.
  const int source = (__lane_id() & -width) + (source_lane & (width - 1));
  for (int& word : words) word = __shfl_sync(runtime::cuda::kAllLanes, word, source);
  memcpy(&value, words, sizeof value);
  return value;
}

__device__ inline std::uint64_t __ballot(int predicate) {
  return __ballot_sync(runtime::cuda::kAllLanes, predicate);
}

#include "runtime/shuffles.hpp"

namespace runtime {

/// The value that each lane of a wave passes to the constructor. All lanes make each call together.
template <class T>
class WaveValues {
 public:
  __device__ explicit WaveValues(const T& own) : own_(own) {}

  __device__ bool complete() const { return __ballot(1) == cuda::kAllLanes; }
  __device__ T of(int lane) const { return __shfl(own_, lane); }

 private:
  T own_;
};

__device__ inline void raise_fault(Fault fault) {
  *cuda::emulated.fault = fault;
}

namespace matrix {
__device__ inline Family device_family() {
  return cuda::emulated.family;
}
}  // namespace matrix

}  // namespace runtime
