// The kernels for float activations. A thread computes one output for several tokens.

#include <quantcheck/mutation.hpp>

#include "builtin/linear/dense_gemm.hpp"
#include "builtin/linear/weight_readers.hpp"

namespace builtin::linear {
namespace {

/// Blocks go down this many tiles of tokens before they move to the next outputs, so that those
/// which run together find the same weights in the cache.
constexpr int kTilesInBand = 8;
/// The decode kernel cuts K into this many slices or fewer, each of whole steps.
constexpr int kSlices = 4;
constexpr int kDecodeStep = 32;

using Staged = float[kTileK][kTileM];

struct GemmArguments {
  MatrixView input;
  WeightsView weights;
  Epilogue epilogue;
};

struct Tile {
  std::int64_t first_token;
  int first_output;
};

__device__ Tile tile_of_block(const MatrixView& output) {
  const int down = static_cast<int>(blocks_for<std::int64_t>(output.rows, kTileM));
  const int in_band = kTilesInBand * blocks_for(static_cast<int>(output.cols), kTileN);
  const int first = static_cast<int>(blockIdx.x) / in_band * kTilesInBand;
  const int place = static_cast<int>(blockIdx.x) % in_band;
  int height = smaller(kTilesInBand, down - first);
  if (QC_MUTANT("grid-swizzle-ignores-last-band")) height = smaller(kTilesInBand, down);
  return {std::int64_t{first + place % height} * kTileM, place / height * kTileN};
}

/// Past the input's edges it gives zeros. All readers share this function, and so its memory.
__device__ const Staged& stage_inputs(MatrixView input, std::int64_t first_token, int first,
                                      int count) {
  __shared__ Staged staged;
  for (int cell = threadIdx.x; cell < count * kTileM; cell += kTileN) {
    const std::int64_t token = first_token + cell / count;
    const int k = cell % count;
    staged[k][cell / count] =
        token < input.rows && first + k < input.cols ? input.load(token, first + k) : 0;
  }
  return staged;
}

template <class Reader>
__global__ void tiled_kernel(GemmArguments args) {
  const Tile tile = tile_of_block(args.epilogue.output);
  const int output = tile.first_output + threadIdx.x;
  // A thread past the last output still stages inputs for the others.
  const bool active = output < args.epilogue.output.cols;
  Reader reader(args.weights, 0, active ? output : 0);

  float sums[kTileM] = {};
  for (int first = 0; first < args.weights.size_k; first += kTileK) {
    const int count = smaller(kTileK, args.weights.size_k - first);
    const Staged& staged = stage_inputs(args.input, tile.first_token, first, count);
    __syncthreads();
    for (int k = 0; active && k < count; k += kSizeMultiple) {
      float weights[kSizeMultiple];
      reader.read(first + k, weights);
      for (int i = 0; i < kSizeMultiple; ++i) {
        for (int place = 0; place < kTileM; ++place)
          sums[place] += staged[k + i][place] * weights[i];
      }
    }
    __syncthreads();
  }
  if (!active) {
    QC_UNLESS_BUG("tile-stored-past-n") return;
  }
  for (int place = 0; place < kTileM && tile.first_token + place < args.input.rows; ++place)
    args.epilogue.store(tile.first_token + place, output, sums[place]);
}

/// It takes whole steps, and stops short of one only at the end of K.
template <class Reader>
__global__ void decode_kernel(GemmArguments args, std::int64_t first_token, int slice,
                              float* workspace) {
  const MatrixView input = args.input;
  const std::int64_t size_n = args.epilogue.output.cols;
  const int output = blockIdx.x * kTileN + threadIdx.x;
  if (output >= size_n) return;
  const int tokens =
      static_cast<int>(smaller<std::int64_t>(kDecodeTokens, input.rows - first_token));
  const int begin = blockIdx.y * slice;
  const int end =
      smaller(begin + blocks_for(slice, kDecodeStep) * kDecodeStep, static_cast<int>(input.cols));
  Reader reader(args.weights, 0, output);

  float sums[kDecodeTokens] = {};
  for (int k = begin; k < end; k += kSizeMultiple) {
    float weights[kSizeMultiple];
    reader.read(k, weights);
    for (int token = 0; token < tokens; ++token) {
      for (int i = 0; i < kSizeMultiple && k + i < end; ++i)
        sums[token] += input.load(first_token + token, k + i) * weights[i];
    }
  }
  for (int token = 0; token < tokens; ++token) {
    if (QC_MUTANT("split-k-partials-rounded"))
      sums[token] = rounded(args.epilogue.output.dtype, sums[token]);
    atomicAdd(workspace + token * size_n + output, sums[token]);
  }
}

__global__ void drain_workspace_kernel(float* workspace, std::int64_t first_token,
                                       Epilogue epilogue) {
  const int output = blockIdx.x * kTileN + threadIdx.x;
  if (output >= epilogue.output.cols) return;
  for (int token = 0; token < kDecodeTokens && first_token + token < epilogue.output.rows;
       ++token) {
    float& sum = workspace[token * epilogue.output.cols + output];
    epilogue.store(first_token + token, output, sum);
    QC_UNLESS_BUG("split-k-workspace-kept-between-launches") sum = 0;
  }
}

GemmArguments arguments_for(const DeviceTensor& input, const KernelWeights& weights,
                            const Epilogue& epilogue) {
  GemmArguments args{input.matrix(),
                     weights.checked_view(padded_size(static_cast<int>(input.size(1))),
                                          padded_size(epilogue.output.cols)),
                     epilogue};
  if (QC_MUTANT("fused-epilogue-loses-scale-stride") && epilogue.bias.data != nullptr)
    args.weights.scales.row_stride = 0;
  return args;
}

}  // namespace

void tiled_gemm(const DeviceTensor& input, const KernelWeights& weights, const Epilogue& epilogue) {
  const auto kernel = weights.bits == 4   ? tiled_kernel<PackedReader<4>>
                      : weights.bits == 8 ? tiled_kernel<PackedReader<8>>
                                          : tiled_kernel<FloatReader>;
  const std::int64_t tiles = blocks_for<std::int64_t>(input.size(0), kTileM) *
                             blocks_for<std::int64_t>(epilogue.output.cols, kTileN);
  runtime::launch(kernel, tiles, kTileN, arguments_for(input, weights, epilogue));
}

void decode_gemm(const DeviceTensor& input, const KernelWeights& weights,
                 const DeviceTensor& workspace, Epilogue epilogue) {
  if (QC_MUTANT("skinny-gemm-drops-bias")) epilogue.bias = {};
  GemmArguments args = arguments_for(input, weights, epilogue);
  if (QC_MUTANT("skinny-gemm-reads-flat-input")) args.input.row_stride = args.input.cols;
  const int size_k = args.weights.size_k;
  int unit = kDecodeStep;
  if (QC_MUTANT("split-k-slice-is-groups-not-steps") && args.weights.groups * 16 == size_k)
    unit = 16;
  const int slice = blocks_for(size_k, kSlices * unit) * unit;

  const auto kernel = weights.bits == 4   ? decode_kernel<PackedReader<4>>
                      : weights.bits == 8 ? decode_kernel<PackedReader<8>>
                                          : decode_kernel<FloatReader>;
  const auto across = blocks_for<std::int64_t>(epilogue.output.cols, kTileN);
  for (std::int64_t first = 0; first < input.size(0); first += kDecodeTokens) {
    runtime::launch(kernel, dim3(across, blocks_for(size_k, slice)), kTileN, args, first, slice,
                    workspace.data<float>());
    runtime::launch(drain_workspace_kernel, across, kTileN, workspace.data<float>(), first,
                    epilogue);
  }
}

}  // namespace builtin::linear
