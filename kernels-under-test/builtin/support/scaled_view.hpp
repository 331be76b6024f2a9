// Tensors as the quantizing and scaled kernels take them.
#pragma once

#include <cstdint>

#include <quantcheck/mutation.hpp>

#include "builtin/support/fp8.hpp"
#include "builtin/support/tensor.hpp"

namespace builtin {

/// In place of an FP8 type: two e2m1 codes in each byte, the even column in the low half.
inline constexpr qc_dtype kE2m1Pairs = QC_UINT8;
/// The side of a block of FP8 weights that share a scale.
inline constexpr int kGemmBlock = 128;
inline constexpr int kMxGroup = 32;
inline constexpr int kExponentsInWord = 4;

__host__ __device__ constexpr Fp8Type fp8_type_of(qc_dtype dtype) {
  return dtype == QC_FLOAT8_E4M3FN ? Fp8Type::kE4m3fn : Fp8Type::kE4m3fnuz;
}

/// Where the (16, 16) shuffle puts a byte: tiles of 16 rows by 16 bytes, one after another.
__host__ __device__ constexpr std::int64_t shuffled_byte(std::int64_t row, std::int64_t byte,
                                                         std::int64_t row_bytes) {
  return row / 16 * 16 * row_bytes + byte / 16 * 256 + row % 16 * 16 + byte % 16;
}

/// Where the shuffle of e8m0 scales puts one: a lane finds the four that it needs for 32 rows and
/// 8 groups in one word. `row_length` is a multiple of 8.
__host__ __device__ constexpr std::int64_t shuffled_scale(std::int64_t row, std::int64_t group,
                                                          std::int64_t row_length) {
  return row / 32 * 32 * row_length + group / 8 * 256 + group % 4 * 64 + row % 16 * 4 +
         group / 4 % 2 * 2 + row / 16 % 2;
}

/// Floats of up to three dimensions, with any strides. Missing dimensions are the leading ones.
struct FloatView {
  FloatView() = default;
  explicit FloatView(const DeviceTensor& tensor);

  __device__ float load(std::int64_t outer, std::int64_t middle, std::int64_t inner) const {
    return elements.load(0, outer * outer_stride + middle * middle_stride + inner * inner_stride);
  }

  MatrixView elements;
  std::int64_t outer_size = 1;
  std::int64_t middle_size = 1;
  std::int64_t inner_size = 0;
  std::int64_t outer_stride = 0;
  std::int64_t middle_stride = 0;
  std::int64_t inner_stride = 0;
};

/// A scale for each `block_rows` by `group_size` codes: float32, an e8m0 byte, or a byte of an
/// int32 word that holds neighbouring groups.
struct ScaleView {
  void* data = nullptr;
  qc_dtype dtype = QC_FLOAT32;
  std::int64_t block_rows = 1;
  std::int64_t group_size = 1;
  std::int64_t block_stride = 0;
  std::int64_t group_stride = 1;
  bool shuffled = false;

  __device__ std::int64_t offset(std::int64_t row, std::int64_t group) const {
    if (shuffled) return shuffled_scale(row, group, block_stride);
    const std::int64_t start = row / block_rows * block_stride;
    if (dtype != QC_INT32) return start + group * group_stride;
    return (start + group / kExponentsInWord * group_stride) * kExponentsInWord +
           group % kExponentsInWord;
  }
  __device__ float load(std::int64_t row, std::int64_t group) const {
    if (data == nullptr) return 1;
    if (dtype == QC_FLOAT32) return static_cast<const float*>(data)[offset(row, group)];
    return e8m0_to_float(static_cast<const std::uint8_t*>(data)[offset(row, group)]);
  }
  __device__ void store(std::int64_t row, std::int64_t group, float scale) const {
    if (dtype == QC_FLOAT32) {
      static_cast<float*>(data)[offset(row, group)] = scale;
    } else {
      static_cast<std::uint8_t*>(data)[offset(row, group)] = float_to_e8m0(scale);
    }
  }
};

/// A matrix of codes, and its scales. Floats without scales are one too.
struct ScaledView {
  ScaledView() = default;
  /// Leading dimensions are folded into rows.
  ScaledView(const DeviceTensor& tensor, const ScaleView& its_scales, bool is_shuffled = false);

  __device__ float code(std::int64_t row, std::int64_t col) const {
    if (codes.dtype == kE2m1Pairs) return e2m1_to_float(byte(row, col / 2) >> (col % 2 * 4));
    if (codes.dtype == QC_INT8) return int8_code(row, col);
    if (codes.dtype != QC_FLOAT8_E4M3FN && codes.dtype != QC_FLOAT8_E4M3FNUZ)
      return codes.load(row, col);
    const std::uint8_t mask = QC_MUTANT("tolerance-exceeds-output-range") ? 0x7F : 0xFF;
    std::int64_t at = offset(row, col);
    if (QC_MUTANT("fp8-dequant-int32-offset")) at = static_cast<std::int32_t>(at);
    return fp8_to_float(fp8_type_of(codes.dtype), bytes()[at] & mask);
  }
  __device__ std::int8_t int8_code(std::int64_t row, std::int64_t col) const {
    return same_bits<std::int8_t>(byte(row, col));
  }
  __device__ std::uint8_t& byte(std::int64_t row, std::int64_t index) const {
    return bytes()[offset(row, index)];
  }
  __device__ std::int64_t offset(std::int64_t row, std::int64_t index) const {
    return shuffled ? shuffled_byte(row, index, codes.row_stride) : row * codes.row_stride + index;
  }
  __device__ std::uint8_t* bytes() const { return static_cast<std::uint8_t*>(codes.data); }

  MatrixView codes;
  ScaleView scales;
  /// In codes, not bytes.
  std::int64_t width = 0;
  bool shuffled = false;
};

inline FloatView::FloatView(const DeviceTensor& tensor)
    : elements{tensor.data<void>(), tensor.dtype()} {
  if (tensor.empty()) return;
  Shape shape = tensor.shape();
  Shape strides =
      QC_MUTANT("cpu-quant-ignores-strides") ? contiguous_strides(shape) : tensor.strides();
  shape.insert(shape.begin(), 3 - shape.size(), 1);
  strides.insert(strides.begin(), 3 - strides.size(), 0);
  outer_size = shape[0];
  middle_size = shape[1];
  inner_size = shape[2];
  outer_stride = strides[0];
  middle_stride = strides[1];
  inner_stride = strides[2];
}

inline ScaledView::ScaledView(const DeviceTensor& tensor, const ScaleView& its_scales,
                              bool is_shuffled)
    : codes(tensor.matrix()),
      scales(its_scales),
      width(codes.cols * (codes.dtype == kE2m1Pairs ? 2 : 1)),
      shuffled(is_shuffled) {}

/// A [blocks, groups] tensor, read by its strides. Leading dimensions are folded into blocks.
inline ScaleView scale_view(const DeviceTensor& scales, std::int64_t block_rows,
                            std::int64_t group_size) {
  const Shape& strides = scales.strides();
  return {scales.data<void>(), scales.dtype(),      block_rows,
          group_size,          strides.rbegin()[1], strides.back()};
}

}  // namespace builtin
