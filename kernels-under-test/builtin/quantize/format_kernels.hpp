// The quantizers whose format is data: one kernel finds scales and codes for all of them.
#pragma once

#include <cstdint>

#include "builtin/support/arithmetic.hpp"
#include "builtin/support/code_types.hpp"
#include "builtin/support/tensor.hpp"

namespace builtin {

/// How a scale follows from the values that share it.
enum class Scaling {
  kAmax,
  /// With a zero point.
  kRange,
  kPowerOfTwo,
  kMx,
  /// An E4M3 scale, under a global one.
  kTwoLevel,
  /// The global scale is the only one.
  kStatic,
};

struct Format {
  CodeType type;
  Scaling scaling;
  int bits;
  /// The rows and columns that share a scale.
  int block_rows;
  int group_size;
};

/// What is quantized: the input, its norm if there is a weight, or SiLU of its first half times its
/// second.
struct Source {
  MatrixView input;
  MatrixView residual;
  MatrixView weight;
  bool gated = false;
  /// One for each row, from prepare_norm().
  const float* inverse_rms = nullptr;
};

enum class Tiling { kNone, kSwizzled, kShuffled };

/// A matrix of codes, scales or zero points. A tiled one holds bytes, and is padded to whole tiles.
struct Cells {
  Cells() = default;
  explicit Cells(const DeviceTensor& tensor, Tiling order = Tiling::kNone)
      : data(tensor.data<void>()),
        dtype(tensor.dtype()),
        row_stride(tensor.strides().front()),
        col_stride(tensor.strides().back()),
        tiling(order) {}

  void* data = nullptr;
  qc_dtype dtype = QC_UINT8;
  std::int64_t row_stride = 0;
  std::int64_t col_stride = 0;
  Tiling tiling = Tiling::kNone;
};

struct Quantization {
  Source source;
  Format format;
  Arithmetic arithmetic;
  int rows;
  int cols;
  /// One code to a byte.
  Cells codes;
  Cells scales;
  Cells zero_points;
  /// Null where the format has none.
  float* global_scale = nullptr;
  const std::int32_t* static_zero_point = nullptr;
};

/// Gives what Source::inverse_rms points to, and stores the input plus the residual if `sum` has
/// memory.
DeviceTensor prepare_norm(const Source& source, float epsilon, const MatrixView& sum);
/// Stores the global scale of NVFP4 weights.
void find_global_scale(const Quantization& job);
void quantize_to_format(Quantization job);

/// Packs the [rows, width] `codes` as a stream of bits.
void pack_codes(const DeviceTensor& codes, int bits, bool low_first, const DeviceTensor& packed);
/// Sets contiguous bytes to zero.
void clear(const DeviceTensor& bytes);
void copy_into_tiles(const DeviceTensor& scales, const Cells& tiles);

}  // namespace builtin
