// Kernels for output = activations · weightsᵀ, in integers within each block of weights.
#pragma once

#include <cstdint>

#include "builtin/linear/blocks.hpp"
#include "builtin/support/matrix_view.hpp"

namespace builtin::kquant {

/// One wave's part of the output, along M and along N.
inline constexpr int kTile = 16;

enum class Type { kQ4K, kQ6K, kQ5K, kQ3K, kQ40, kQ80, kMxfp4 };

struct Weights {
  Type type;
  const std::uint8_t* bytes;
  int size_n;
  int size_k;

  template <class B>
  __device__ B block(int row, int index) const {
    B found;
    found.bytes = bytes + (std::int64_t{row} * (size_k / B::kValues) + index) * B::kBytes;
    return found;
  }
};

/// Q8_K for blocks of 256 and Q8_0 for blocks of 32, with each field in an array of its own.
struct Activations {
  /// [M, K]
  std::int8_t* codes;
  /// [M, K / block]
  float* scales;
  /// [M, K / kSlice]: the sums of the codes.
  int* sums;
  int size_m;
  /// Padded with zeros to whole steps along K.
  int size_k;
  int block;

  __device__ std::int8_t* slice(int token, int index) const {
    return codes + std::int64_t{token} * size_k + std::int64_t{index} * kSlice;
  }
  __device__ float& scale(int token, int index) const {
    return scales[std::int64_t{token} * (size_k / block) + index];
  }
  __device__ int& sum(int token, int index) const {
    return sums[std::int64_t{token} * (size_k / kSlice) + index];
  }
};

/// The rows of a matrix that one product reads or writes: all of them, or one expert's.
struct Rows {
  MatrixView matrix;
  /// If not null, token t is row slots[t] / slots_per_row.
  const int* slots = nullptr;
  int slots_per_row = 1;

  __device__ int of(int token) const { return slots ? slots[token] / slots_per_row : token; }
};

/// The corner of the output that whole tiles cover.
struct Tiled {
  int size_m = 0;
  int size_n = 0;
};

/// The scalar kernel takes one block of weights in a step along K, or this many blocks of 32.
inline constexpr int kLongStep = 4;

/// What the host chooses for the scalar kernel.
struct ScalarLaunch {
  /// The last step of a row may read past its end, and multiply what it finds by zeros.
  int blocks_in_step;
  int wave_size;
};

void quantize(const Rows& input, const Activations& activations);

/// Fills the corner. For Q4_K and Q6_K, on a device that the gate admits.
void multiply_tiles(const Activations& activations, const Weights& weights, const Rows& output,
                    Tiled corner);
/// Fills all but the corner, in one launch.
void multiply_scalar(const Activations& activations, const Weights& weights, const Rows& output,
                     Tiled corner, ScalarLaunch choice);

}  // namespace builtin::kquant
