// HIP's other shuffles and votes, for a back end that has defined __shfl, __ballot and __lane_id.
#pragma once

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): these are HIP's names.

template <class T>
__device__ T __shfl_xor(T value, int lane_mask, int width = warpSize) {
  const int lane = __lane_id();
  const int source = lane ^ lane_mask;
  return __shfl(value, source < (lane & -width) + width ? source : lane, warpSize);
}

template <class T>
__device__ T __shfl_down(T value, unsigned distance, int width = warpSize) {
  const int place = __lane_id() & (width - 1);
  const int source = place + static_cast<int>(distance);
  return __shfl(value, source < width ? source : place, width);
}

template <class T>
__device__ T __shfl_up(T value, unsigned distance, int width = warpSize) {
  const int place = __lane_id() & (width - 1);
  const int source = place - static_cast<int>(distance);
  return __shfl(value, source >= 0 ? source : place, width);
}

__device__ inline int __any(int predicate) {
  return __ballot(predicate) != 0;
}

__device__ inline int __all(int predicate) {
  return __ballot(predicate == 0) == 0;
}

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
