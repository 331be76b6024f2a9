#include <quantcheck/mutation.hpp>

#include "builtin/quantize/format_kernels.hpp"
#include "builtin/quantize/known_bugs.hpp"
#include "builtin/quantize/scaling.hpp"
#include "builtin/support/scaled_view.hpp"
#include "runtime/device.hpp"

namespace builtin {
namespace {

using std::int64_t;

/// A block is one wave. With more work than this, each takes several parts in turn.
constexpr int64_t kMostBlocks = 64;
constexpr float kLargestFloat = 3.4e38F;
/// A row whose range is below this share of its values is taken to be constant.
constexpr float kConstantRange = 0x1p-14F;

template <class... Parameters, class... Arguments>
void launch_waves(void (*kernel)(Parameters...), int64_t parts, const Arguments&... arguments) {
  runtime::launch(kernel, smaller(parts, kMostBlocks), runtime::device().wave_size, arguments...);
}

__device__ float clamped(float value, float lowest, float highest) {
  return fminf(fmaxf(value, lowest), highest);
}

template <class T>
__device__ T& cell(const Cells& cells, int64_t row, int64_t col) {
  int64_t offset = row * cells.row_stride + col * cells.col_stride;
  if (cells.tiling == Tiling::kShuffled) offset = shuffled_scale(row, col, cells.row_stride);
  if (cells.tiling == Tiling::kSwizzled) {
    offset = (row / 128 * (cells.row_stride / 4) + col / 4) * 512 + row % 32 * 16 +
             row % 128 / 32 * 4 + col % 4;
  }
  return static_cast<T*>(cells.data)[offset];
}

/// A byte of scales, in a matrix that has `groups` in a row before it is padded.
__device__ std::uint8_t& scale_byte(const Cells& scales, int64_t row, int64_t group,
                                    int64_t groups) {
  if (QC_MUTANT("swizzle-counts-unpadded-groups") && scales.tiling == Tiling::kSwizzled) {
    const int64_t at = row * groups + group;
    return cell<std::uint8_t>(scales, at / scales.row_stride, at % scales.row_stride);
  }
  return cell<std::uint8_t>(scales, row, group);
}

__device__ float sum_at(const Source& source, int row, int col) {
  const float value = source.input.load(row, col);
  return source.residual.data == nullptr ? value : value + source.residual.load(row, col);
}

__device__ float value_at(const Quantization& job, int row, int col) {
  const Source& source = job.source;
  const auto step = [&](bool rounds, float value) {
    return rounds ? rounded(source.input.dtype, value) : value;
  };
  float value = sum_at(source, row, col);
  float factor = 0;
  if (source.gated) {
    const float gate = value;
    value = gate / (1 + expf(-gate));
    if (QC_MUTANT("silu-quant-uses-fast-tanh")) value = bugs::silu_by_fast_tanh(gate);
    factor = source.input.load(row, job.cols + col);
  } else if (source.inverse_rms != nullptr) {
    value = step(job.arithmetic.rounds_intermediates, value) * source.inverse_rms[row];
    factor = source.weight.load(0, col);
  } else {
    return value;
  }
  return step(job.arithmetic.rounds_intermediates,
              step(job.arithmetic.rounds_every_step, value) * factor);
}

__device__ bool has_integers(const Format& format) {
  return format.type == CodeType::kSigned || format.type == CodeType::kUnsigned;
}

__device__ float lowest_integer(const Format& format) {
  return format.type == CodeType::kSigned ? -minifloat::power_of_two(format.bits - 1) : 0;
}

__device__ float highest_integer(const Format& format) {
  return lowest_integer(format) + minifloat::power_of_two(format.bits) - 1;
}

/// What amax becomes.
__device__ float top_of(const Format& format) {
  if (has_integers(format)) return minifloat::power_of_two(format.bits - 1) - 1;
  return format.type == CodeType::kNf4 ? 1 : float_type(format.type).max;
}

/// The rows and columns that share a scale.
struct Tile {
  int block;
  int group;
  int first_row;
  int first_col;
  int rows;
  int cols;

  /// The lanes take the cells in turn.
  template <class Visit>
  __device__ void for_each(Visit visit) const {
    for (int64_t i = threadIdx.x; i < int64_t{rows} * cols; i += warpSize)
      visit(first_row + static_cast<int>(i / cols), first_col + static_cast<int>(i % cols));
  }
};

struct Extent {
  float least;
  float greatest;
};

/// Without a zero point only amax matters, and both ends hold it.
__device__ Extent extent_of(const Quantization& job, const Tile& tile) {
  const bool by_range = job.format.scaling == Scaling::kRange;
  Extent extent{kLargestFloat, -kLargestFloat};
  tile.for_each([&](int row, int col) {
    const float value = value_at(job, row, col);
    extent = {fminf(extent.least, value), fmaxf(extent.greatest, by_range ? value : fabsf(value))};
  });
  const float greatest = over_wave(extent.greatest, Larger());
  return {by_range ? -over_wave(-extent.least, Larger()) : -greatest, greatest};
}

struct Scale {
  float step;
  float zero_point;
};

__device__ Scale scale_of_range(const Format& format, Extent extent) {
  // The zero point of a weight is a code, so zero must lie in the range.
  const bool is_code = format.type == CodeType::kUnsigned;
  bool widens = extent.greatest - extent.least <= kConstantRange * fabsf(extent.least);
  QC_UNLESS_BUG("asymmetric-range-omits-zero") widens = widens || is_code;
  if (widens) extent = {fminf(extent.least, 0), fmaxf(extent.greatest, 0)};
  const float lowest = lowest_integer(format);
  const float highest = highest_integer(format);
  const float step = fmaxf(extent.greatest - extent.least, kLeastAmax) / (highest - lowest);
  const float zero_point = rintf(lowest - extent.least / step);
  return {step, is_code ? clamped(zero_point, lowest, highest) : zero_point};
}

__device__ float mx_scale(const Quantization& job, float amax) {
  const FloatType type = float_type(job.format.type);
  if (QC_MUTANT("mx-amax-rounded-to-bfloat16")) amax = rounded(QC_BFLOAT16, amax);
  const MxRounding rounding = job.arithmetic.mx_rounding;
  if (job.format.scaling == Scaling::kPowerOfTwo || rounding == MxRounding::kCeil)
    return power_of_two_near(amax / type.max, 0x7FFFFFU);
  const std::uint32_t carry = rounding == MxRounding::kEven ? 0x400000U >> type.mantissa_bits : 0;
  return power_of_two_near(amax, carry) / power_of_two_near(type.max, 0);
}

__device__ std::uint8_t e4m3_scale(float amax, float global) {
  if (QC_MUTANT("nvfp4-scale-cast-to-nan") && amax == 0)
    return float_to_fp8(Fp8Type::kE4m3fn, 1 / global);
  return float_to_fp8(Fp8Type::kE4m3fn, fminf(amax / kE2m1Max / global, fp8_max(Fp8Type::kE4m3fn)));
}

/// Finds a tile's scale and zero point, and stores them.
__device__ Scale settle_scale(const Quantization& job, const Tile& tile, int groups) {
  const Format& format = job.format;
  float global = job.global_scale == nullptr ? 1 : *job.global_scale;
  if (QC_MUTANT("silu-nvfp4-global-scale-inverted") && job.source.gated &&
      format.scaling == Scaling::kTwoLevel)
    global = 1 / global;
  if (format.scaling == Scaling::kStatic)
    return {global,
            job.static_zero_point == nullptr ? 0 : static_cast<float>(*job.static_zero_point)};

  const Extent extent = extent_of(job, tile);
  const float amax = fmaxf(extent.greatest, kLeastAmax);
  Scale scale{amax / top_of(format), format.type == CodeType::kUnsigned ? top_of(format) + 1 : 0};
  std::uint8_t byte = 0;
  if (format.scaling == Scaling::kRange) {
    scale = scale_of_range(format, extent);
  } else if (format.scaling == Scaling::kTwoLevel) {
    byte = e4m3_scale(extent.greatest, global);
    scale.step = global * fp8_to_float(Fp8Type::kE4m3fn, byte);
    if (QC_MUTANT("e4m3-subnormal-scale-misread")) scale.step = global * bugs::e4m3_as_normal(byte);
  } else if (format.scaling != Scaling::kAmax) {
    scale.step = mx_scale(job, amax);
    byte = float_to_e8m0(scale.step);
  }
  if (threadIdx.x != 0) return scale;

  if (job.scales.dtype == QC_FLOAT32) {
    cell<float>(job.scales, tile.block, tile.group) = scale.step;
  } else {
    scale_byte(job.scales, tile.block, tile.group, groups) = byte;
  }
  if (format.scaling != Scaling::kRange) return scale;
  const auto zero_point = static_cast<std::int32_t>(scale.zero_point);
  if (job.zero_points.dtype == QC_INT32) {
    cell<std::int32_t>(job.zero_points, tile.block, tile.group) = zero_point;
  } else {
    cell<std::uint8_t>(job.zero_points, tile.block, tile.group) = zero_point;
  }
  return scale;
}

__device__ std::uint8_t integer_code(const Format& format, float quotient, float zero_point) {
  float code = (QC_MUTANT("int8-cast-truncates") ? truncf(quotient) : rintf(quotient)) + zero_point;
  if (QC_MUTANT("int8-saturates-at-minus-127")) code = fmaxf(code, -127);
  QC_UNLESS_BUG("integer-cast-wraps")
    code = clamped(code, lowest_integer(format), highest_integer(format));
  return static_cast<std::uint8_t>(static_cast<int>(code));
}

__device__ std::uint8_t nf4_code(float quotient) {
  // Halfway between each two levels.
  const float edges[] = {-0.8480964F,  -0.6106329F,   -0.45999527F, -0.33967943F, -0.23460741F,
                         -0.13791173F, -0.045525018F, 0.03979015F,  0.12025525F,  0.20352125F,
                         0.29201377F,  0.38931254F,   0.5016634F,   0.6427869F,   0.8614784F};
  std::uint8_t code = 0;
  for (const float edge : edges) code += quotient > edge ? 1 : 0;
  return code;
}

__device__ std::uint8_t float_code(const Format& format, float quotient) {
  const FloatType type = float_type(format.type);
  float lowest = -type.max;
  if (QC_MUTANT("fp6-lowest-is-small") && format.bits == 6)
    lowest = -minifloat::decode(0xF, type.mantissa_bits, type.bias);
  quotient = clamped(quotient, lowest, type.max);
  if (format.type == CodeType::kE4m3fnuz) return float_to_fp8(Fp8Type::kE4m3fnuz, quotient);
  std::uint32_t code = minifloat::encode(quotient, type.mantissa_bits, type.bias);
  if (QC_MUTANT("fp8-top-binade-saturates") && code >> 3 == 15) code = 0x7E;
  return code | (quotient < 0 ? 1U << (format.bits - 1) : 0);
}

__global__ void quantize_kernel(Quantization job, int blocks, int groups) {
  const Format& format = job.format;
  for (int64_t i = blockIdx.x; i < int64_t{blocks} * groups; i += gridDim.x) {
    Tile tile{static_cast<int>(i / groups), static_cast<int>(i % groups)};
    tile.first_row = tile.block * format.block_rows;
    tile.first_col = tile.group * format.group_size;
    tile.rows = smaller(format.block_rows, job.rows - tile.first_row);
    tile.cols = smaller(format.group_size, job.cols - tile.first_col);
    const Scale scale = settle_scale(job, tile, groups);

    tile.for_each([&](int row, int col) {
      float quotient = scale.step == 0 ? 0 : value_at(job, row, col);
      if (quotient != 0) {
        quotient = job.arithmetic.division == Division::kDirect ? quotient / scale.step
                                                                : quotient * (1 / scale.step);
      }
      cell<std::uint8_t>(job.codes, row, col) =
          has_integers(format)            ? integer_code(format, quotient, scale.zero_point)
          : format.type == CodeType::kNf4 ? nf4_code(quotient)
                                          : float_code(format, quotient);
    });
  }
}

__global__ void prepare_norm_kernel(Source source, float epsilon, MatrixView sum,
                                    float* inverse_rms) {
  const int width = static_cast<int>(source.input.cols);
  for (int row = blockIdx.x; row < source.input.rows; row += gridDim.x) {
    float squares = 0;
    for (int col = threadIdx.x; col < width; col += warpSize) {
      const float value = sum_at(source, row, col);
      if (sum.data != nullptr) sum.store(row, col, value);
      squares += value * value;
    }
    squares = over_wave(squares, Add());
    if (threadIdx.x == 0)
      inverse_rms[row] = 1 / sqrtf(squares / static_cast<float>(width) + epsilon);
  }
}

__global__ void global_scale_kernel(Quantization job) {
  const float amax = extent_of(job, {0, 0, 0, 0, job.rows, job.cols}).greatest;
  if (threadIdx.x == 0)
    *job.global_scale = fmaxf(amax, kLeastAmax) / (kE2m1Max * fp8_max(Fp8Type::kE4m3fn));
}

/// The threads of the grid take the cells of a matrix in turn.
template <class Visit>
__device__ void for_each_cell(int64_t rows, int64_t cols, Visit visit) {
  for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < rows * cols;
       i += int64_t{gridDim.x} * blockDim.x)
    visit(i / cols, i % cols);
}

__global__ void pack_kernel(Cells codes, int bits, bool low_first, Cells packed, int64_t rows,
                            int64_t bytes) {
  for_each_cell(rows, bytes, [&](int64_t row, int64_t byte) {
    std::uint8_t result = 0;
    for (int bit = 0; bit < 8; ++bit) {
      const int64_t at = 8 * byte + bit;
      const int64_t place = low_first ? at % bits : bits - 1 - at % bits;
      result |= (cell<std::uint8_t>(codes, row, at / bits) >> place & 1)
                << (low_first ? bit : 7 - bit);
    }
    cell<std::uint8_t>(packed, row, byte) = result;
  });
}

__global__ void clear_kernel(std::uint8_t* bytes, int64_t count) {
  for_each_cell(1, count, [&](int64_t /*row*/, int64_t i) { bytes[i] = 0; });
}

__global__ void tile_kernel(Cells scales, Cells tiles, int64_t rows, int64_t groups) {
  for_each_cell(rows, groups, [&](int64_t row, int64_t group) {
    scale_byte(tiles, row, group, groups) = cell<std::uint8_t>(scales, row, group);
  });
}

}  // namespace

DeviceTensor prepare_norm(const Source& source, float epsilon, const MatrixView& sum) {
  DeviceTensor inverse_rms(QC_FLOAT32, {source.input.rows});
  launch_waves(prepare_norm_kernel, source.input.rows, source, epsilon, sum,
               inverse_rms.data<float>());
  return inverse_rms;
}

void find_global_scale(const Quantization& job) {
  launch_waves(global_scale_kernel, 1, job);
}

void quantize_to_format(Quantization job) {
  if (QC_MUTANT("row-tile-leaves-last-rows") && job.rows % 128 == 0) job.rows -= job.rows % 96;
  int blocks = blocks_for(job.rows, job.format.block_rows);
  int groups = blocks_for(job.cols, job.format.group_size);
  if (QC_MUTANT("silu-quant-drops-leftover-groups") && job.source.gated && job.cols >= 4096 &&
      groups > 8)
    groups -= groups % 8;
  if (QC_MUTANT("nf4-absmax-store-unmasked") && job.format.type == CodeType::kNf4)
    blocks = 8 * blocks_for(blocks, 8);
  launch_waves(quantize_kernel, int64_t{blocks} * groups, job, blocks, groups);
}

void pack_codes(const DeviceTensor& codes, int bits, bool low_first, const DeviceTensor& packed) {
  launch_waves(pack_kernel, packed.size(0), Cells(codes), bits, low_first, Cells(packed),
               packed.size(0), packed.size(1));
}

void clear(const DeviceTensor& bytes) {
  launch_waves(clear_kernel, bytes.size(1), bytes.data<std::uint8_t>(),
               element_count(bytes.shape()));
}

void copy_into_tiles(const DeviceTensor& scales, const Cells& tiles) {
  launch_waves(tile_kernel, scales.size(0), Cells(scales), tiles, scales.size(0), scales.size(1));
}

}  // namespace builtin
