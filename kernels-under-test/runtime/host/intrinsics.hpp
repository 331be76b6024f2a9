// What HIP gives to device code, on the CPU.
#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "runtime/host/instrumentation.hpp"
#include "runtime/host/scheduler.hpp"

namespace runtime {

/// The value that each lane of a wave passes to the constructor. Valid until the next exchange.
template <class T>
class WaveValues {
 public:
  static_assert(sizeof(T) <= host::kExchangeBytes);
  explicit WaveValues(const T& own) : exchange_(host::exchange_in_wave(&own, sizeof own)) {}

  bool complete() const { return std::popcount(exchange_.lanes) == host::position.wave_size; }
  bool has(int lane) const { return (exchange_.lanes >> lane & 1) != 0; }
  const T& of(int lane) const { return *reinterpret_cast<const T*>(exchange_.offers[lane].data()); }

 private:
  const host::Exchange& exchange_;
};

namespace matrix {
inline Family device_family() {
  return host::position.matrix_family;
}
}  // namespace matrix

namespace host {

/// Fibers switch only at barriers and exchanges, so an atomic needs no lock. The race check does
/// not see this store.
template <class T>
__attribute__((no_sanitize("thread"), noinline)) T replace(T* address, T value) {
  const T before = *address;
  *address = value;
  return before;
}

}  // namespace host
}  // namespace runtime

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): these are HIP's names.

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static thread_local

using dim3 = runtime::host::Dim3;
inline constexpr const dim3& threadIdx = runtime::host::position.thread;
inline constexpr const dim3& blockIdx = runtime::host::position.block;
inline constexpr const dim3& blockDim = runtime::host::position.block_size;
inline constexpr const dim3& gridDim = runtime::host::position.grid_size;
inline constexpr const int& warpSize = runtime::host::position.wave_size;

inline int __lane_id() {
  return runtime::host::position.lane;
}

inline void __syncthreads() {
  runtime::host::barrier();
}

inline void __threadfence() {
  runtime::host::fence();
}

/// A lane that does not take part gives all ones, which is a NaN.
template <class T>
T __shfl(T value, int source_lane, int width = warpSize) {
  const runtime::WaveValues<T> wave(value);
  const int source = ((__lane_id() & -width) + (source_lane & (width - 1))) & (warpSize - 1);
  if (wave.has(source)) return wave.of(source);
  std::memset(&value, 0xFF, sizeof value);
  return value;
}

inline std::uint64_t __ballot(int predicate) {
  const runtime::WaveValues<int> wave(predicate);
  std::uint64_t lanes = 0;
  for (int lane = 0; lane < warpSize; ++lane) {
    if (wave.has(lane) && wave.of(lane) != 0) lanes |= std::uint64_t{1} << lane;
  }
  return lanes;
}

template <class T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return runtime::host::replace<T>(address, *address + value);
}

template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> desired) {
  return runtime::host::replace(address, *address == expected ? desired : *address);
}

template <class T>
T atomicExch(T* address, std::type_identity_t<T> value) {
  return runtime::host::replace(address, value);
}

// CUDA has these three for integers alone.
template <std::integral T>
T atomicMax(T* address, std::type_identity_t<T> value) {
  return runtime::host::replace(address, *address < value ? value : *address);
}

template <std::integral T>
T atomicMin(T* address, std::type_identity_t<T> value) {
  return runtime::host::replace(address, value < *address ? value : *address);
}

template <std::integral T>
T atomicOr(T* address, std::type_identity_t<T> value) {
  return runtime::host::replace<T>(address, *address | value);
}

inline float rsqrtf(float value) {
  return 1 / sqrtf(value);
}

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

#include "runtime/shuffles.hpp"
