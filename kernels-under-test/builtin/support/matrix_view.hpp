#pragma once

#include <cstdint>

#include "builtin/support/numbers.hpp"

namespace builtin {

/// A matrix of float16, bfloat16 or float32 in device memory, as a kernel argument. The type is
/// chosen at run time, by a branch that all lanes take alike, so each kernel compiles once.
struct MatrixView {
  void* data = nullptr;
  qc_dtype dtype = QC_FLOAT32;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t row_stride = 0;

  __device__ float load(std::int64_t row, std::int64_t col) const {
    const std::int64_t at = row * row_stride + col;
    if (dtype == QC_FLOAT32) return static_cast<const float*>(data)[at];
    return widen(dtype, static_cast<const std::uint16_t*>(data)[at]);
  }

  __device__ void store(std::int64_t row, std::int64_t col, float value) const {
    const std::int64_t at = row * row_stride + col;
    if (dtype == QC_FLOAT32) {
      static_cast<float*>(data)[at] = value;
    } else {
      static_cast<std::uint16_t*>(data)[at] = narrow(dtype, value);
    }
  }

  /// Rounds `value`, then adds it. Not every GPU has a 16-bit atomic add, so the word around the
  /// element is swapped.
  __device__ void atomic_add(std::int64_t row, std::int64_t col, float value) const {
    const std::int64_t at = row * row_stride + col;
    if (dtype == QC_FLOAT32) {
      atomicAdd(static_cast<float*>(data) + at, value);
      return;
    }
    std::uint16_t* element = static_cast<std::uint16_t*>(data) + at;
    const unsigned half = reinterpret_cast<std::uintptr_t>(element) / 2 % 2;
    auto* word = reinterpret_cast<unsigned*>(element - half);
    const unsigned shift = 16 * half;
    unsigned seen = atomicCAS(word, 0U, 0U);
    for (unsigned before = ~seen; seen != before;) {
      before = seen;
      const unsigned sum = narrow(dtype, widen(dtype, before >> shift) + rounded(dtype, value));
      seen = atomicCAS(word, before, (before & ~(0xFFFFU << shift)) | (sum << shift));
    }
  }
};

}  // namespace builtin
