#include <cstdint>

#include <quantcheck/mutation.hpp>

#include "builtin/linear/scaled_gemm.hpp"
#include "builtin/support/errors.hpp"

namespace builtin {
namespace {

/// A block computes this many outputs of one row, each in a thread.
constexpr int kThreads = 64;
/// Inputs that a block decodes together. A longer group takes several steps.
constexpr int kStep = 256;
/// No int32 sum of this many products of a weight and an activation can overflow.
constexpr int kMostInt8Terms = INT32_MAX / (128 * 127);

struct GemmArguments {
  ScaledView input;
  ScaledView weights;
  ExpertChoice experts;
  bool backwards;
  MatrixView output;
};

/// The scale of the group that holds a column.
__device__ float scale_at(const ScaledView& matrix, std::int64_t row, int col) {
  std::int64_t group = col / matrix.scales.group_size;
  if (QC_MUTANT("fp8-scale-from-neighbour") && group > 0)
    group = smaller(group, matrix.width / matrix.scales.group_size - 1);
  return matrix.scales.load(row, group);
}

__device__ ScaledView weights_of(const GemmArguments& args, int expert) {
  std::int64_t offset = expert * args.experts.stride;
  if (QC_MUTANT("expert-weights-past-4gb-wrap")) offset = static_cast<std::uint32_t>(offset);
  ScaledView weights = args.weights;
  weights.codes.data = weights.bytes() + offset;
  return weights;
}

/// A step reads one scale of each operand, so it must lie within a group of both.
__device__ int step_of(const GemmArguments& args) {
  if (QC_MUTANT("k-tile-spans-two-scale-groups")) return kStep;
  return static_cast<int>(smaller<std::int64_t>(
      kStep, smaller(args.input.scales.group_size, args.weights.scales.group_size)));
}

/// The length of one slice of K, in whole steps.
__device__ int split_length(int width, int step) {
  const int length = blocks_for<int>(width, gridDim.z);
  return QC_MUTANT("split-k-not-tile-aligned") ? length : blocks_for(length, step) * step;
}

__global__ void scaled_gemm_kernel(GemmArguments args) {
  __shared__ float staged[kStep];
  const std::int64_t row = blockIdx.x;
  const std::int64_t col = blockIdx.y * kThreads + threadIdx.x;
  const bool in_range = col < args.output.cols;
  const int expert = args.experts.of(row);
  const std::int64_t input_row = row / args.experts.outputs_per_input;
  // Scales lie one expert below the other.
  const std::int64_t scale_row = expert * args.output.cols + col;

  const int width = static_cast<int>(args.input.width);
  const int step = step_of(args);
  const int split = split_length(width, step);
  const int begin = static_cast<int>(blockIdx.z) * split;
  const bool local = args.experts.holds(expert);
  if (QC_MUTANT("moe-workspace-not-zeroed") && !local) return;
  const int steps = local ? blocks_for(smaller(split, width - begin), step) : 0;
  const ScaledView weights = weights_of(args, local ? expert : 0);
  float sum = 0;
  for (int done = 0; done < steps; ++done) {
    const int first = begin + (args.backwards ? steps - 1 - done : done) * step;
    const int count = smaller(step, width - first);
    for (int i = threadIdx.x; i < count; i += kThreads)
      staged[i] = args.input.code(input_row, first + i);
    __syncthreads();
    if (in_range) {
      float dot = 0;
      for (int i = 0; i < count; ++i) dot += staged[i] * weights.code(col, first + i);
      sum += dot * scale_at(args.input, input_row, first) * scale_at(weights, scale_row, first);
    }
    __syncthreads();
  }
  if (in_range) args.output.store(std::int64_t{blockIdx.z} * gridDim.x + row, col, sum);
}

/// Each operand has one scale for a whole row, so all of K is summed in int32.
__global__ void int8_gemm_kernel(GemmArguments args) {
  const std::int64_t row = blockIdx.x;
  const std::int64_t col = blockIdx.y * kThreads + threadIdx.x;
  if (col >= args.output.cols) return;
  const int expert = args.experts.of(row);
  if (!args.experts.holds(expert)) {
    args.output.store(row, col, 0);
    return;
  }
  const std::int64_t input_row = row / args.experts.outputs_per_input;
  const ScaledView weights = weights_of(args, expert);
  std::int32_t sum = 0;
  for (int k = 0; k < args.input.width; ++k)
    sum += args.input.int8_code(input_row, k) * weights.int8_code(col, k);
  args.output.store(row, col,
                    static_cast<float>(sum) * args.input.scales.load(input_row, 0) *
                        weights.scales.load(expert * args.output.cols + col, 0));
}

__global__ void transpose_kernel(MatrixView matrix, MatrixView transposed) {
  for (int col = threadIdx.x; col < matrix.cols; col += kThreads)
    transposed.store(col, blockIdx.x, matrix.load(blockIdx.x, col));
}

}  // namespace

void scaled_gemm(const ScaledView& input, const ScaledView& weights, const ExpertChoice& experts,
                 const Arithmetic& arithmetic, const DeviceTensor& output) {
  const bool int8 = input.codes.dtype == QC_INT8;
  refuse_unless(!int8 || input.width <= kMostInt8Terms, "K={} could overflow int32", input.width);
  const FloatView sizes(output);
  const dim3 grid(sizes.middle_size, blocks_for<std::int64_t>(sizes.inner_size, kThreads),
                  sizes.outer_size);
  runtime::launch(
      int8 ? int8_gemm_kernel : scaled_gemm_kernel, grid, kThreads,
      GemmArguments{input, weights, experts, arithmetic.serial_backwards, output.matrix()});
}

DeviceTensor column_major_copy(const DeviceTensor& matrix) {
  const std::int64_t rows = matrix.size(0);
  DeviceTensor copy(QC_FLOAT32, matrix.shape(), {1, rows});
  runtime::launch(transpose_kernel, rows, kThreads, matrix.matrix(),
                  MatrixView{.data = copy.data<void>(), .row_stride = rows});
  return copy;
}

}  // namespace builtin
