// One block takes up to kTileM slots of one expert, kTileN outputs and one slice of K.

#include <type_traits>

#include <quantcheck/mutation.hpp>

#include "builtin/linear/weight_readers.hpp"
#include "builtin/moe/kernels.hpp"
#include "builtin/support/errors.hpp"

namespace builtin::moe {
namespace {

struct GemmArguments {
  MatrixView input;
  MatrixView output;
  WeightsView weights;
  const int* sorted_slots;
  const int* block_experts;
  /// Row 0 holds every slot's.
  MatrixView slot_weights;
  int block_size;
  int slots;
  int slots_per_input;
  int slots_per_output;
  int k_slice;
  bool round_weights;
  MatrixView bias;

  /// `slots` marks padding.
  __device__ int slot_at(int place) const {
    const int listed = QC_MUTANT("sorted-token-ids-overread") ? kTileM : block_size;
    return place < listed ? sorted_slots[blockIdx.x * block_size + place] : slots;
  }
};

__global__ void zero_kernel(MatrixView matrix) {
  for (int col = threadIdx.x; col < matrix.cols; col += kTileN) matrix.store(blockIdx.x, col, 0);
}

__device__ void stage_inputs(const GemmArguments& args, int first, int count,
                             float (&staged)[kTileK][kTileM]) {
  for (int place = 0; place < kTileM; ++place) {
    const int slot = args.slot_at(place);
    const int row = slot / args.slots_per_input;
    for (int k = threadIdx.x; k < count; k += kTileN) {
      staged[k][place] = slot < args.slots ? args.input.load(row, first + k) : 0;
    }
  }
}

/// Adds one output's sums to the rows of the block's slots.
__device__ void add_sums(const GemmArguments& args, int expert, int output,
                         const float (&sums)[kTileM]) {
  const bool first_slice = blockIdx.z == 0;
  const float bias = first_slice && args.bias.data != nullptr ? args.bias.load(expert, output) : 0;
  for (int place = 0; place < kTileM; ++place) {
    const int slot = args.slot_at(place);
    if (slot >= args.slots) continue;
    const int row = slot / args.slots_per_output;
    if (QC_MUTANT("split-k-zeroing-races-atomics") && first_slice)
      args.output.store(row, output, 0);
    const float factor = args.slot_weights.data == nullptr ? 1 : args.slot_weights.load(0, slot);
    std::int64_t at = row * args.output.row_stride + output;
    if (QC_MUTANT("fused-moe-int32-strides")) at = static_cast<std::int32_t>(at);
    args.output.atomic_add(0, at, factor * (sums[place] + bias));
  }
}

template <class Reader>
__global__ void grouped_gemm_kernel(GemmArguments args) {
  __shared__ float staged[kTileK][kTileM];
  const int expert = args.block_experts[blockIdx.x];
  if (expert < 0) return;

  const int output = blockIdx.y * kTileN + threadIdx.x;
  // A thread past the last output still stages inputs for the others.
  const bool active = output < args.output.cols;
  const int begin = blockIdx.z * args.k_slice;
  const int end = smaller(begin + args.k_slice, args.weights.size_k);
  Reader reader(args.weights, expert, active ? output : 0);

  float sums[kTileM] = {};
  for (int first = begin; first < end; first += kTileK) {
    const int count = smaller(kTileK, end - first);
    stage_inputs(args, first, count, staged);
    __syncthreads();
    for (int k = 0; active && k < count; k += kSizeMultiple) {
      float weights[kSizeMultiple];
      reader.read(first + k, weights);
      for (int i = 0; i < kSizeMultiple; ++i) {
        const float weight =
            args.round_weights ? rounded(args.input.dtype, weights[i]) : weights[i];
        for (int place = 0; place < kTileM; ++place) {
          sums[place] += staged[k + i][place] * weight;
        }
        if (QC_MUTANT("int4-group-accumulated-in-fp16") &&
            std::is_same_v<Reader, PackedReader<4>>) {
          for (float& sum : sums) sum = rounded(QC_FLOAT16, sum);
        }
      }
    }
    __syncthreads();
  }
  if (active) add_sums(args, expert, output, sums);
}

}  // namespace

void grouped_gemm(const DeviceTensor& input, const KernelWeights& weights,
                  const AlignedSlots& aligned, const GemmOptions& options,
                  const DeviceTensor& output) {
  const int size_k = static_cast<int>(input.size(1));
  ensure(options.bias.empty() || options.bias.size(1) == output.size(1), "each output has a bias");
  GemmArguments args{input.matrix(),
                     output.matrix(),
                     weights.checked_view(size_k, output.size(1)),
                     aligned.sorted_slots.data<int>(),
                     aligned.block_experts.data<int>(),
                     options.slot_weights.matrix(),
                     aligned.block_size,
                     aligned.slots,
                     options.slots_per_input,
                     options.slots_per_output,
                     options.k_slice == 0 ? size_k : options.k_slice,
                     options.round_weights,
                     options.bias.matrix()};
  if (QC_MUTANT("gemm-assumes-dense-row-stride")) args.input.row_stride = size_k;
  if (QC_MUTANT("router-weights-read-as-fp32")) args.slot_weights.dtype = QC_FLOAT32;
  if (QC_MUTANT("split-k-reduced-in-fp16")) args.k_slice = kSizeMultiple * blocks_for(size_k, 64);

  const auto kernel = weights.bits == 4   ? grouped_gemm_kernel<PackedReader<4>>
                      : weights.bits == 8 ? grouped_gemm_kernel<PackedReader<8>>
                                          : grouped_gemm_kernel<FloatReader>;
  const dim3 grid(aligned.block_experts.size(0), blocks_for<std::int64_t>(output.size(1), kTileN),
                  blocks_for(size_k, args.k_slice));
  runtime::launch(zero_kernel, output.size(0), kTileN, args.output);
  runtime::launch(kernel, grid, kTileN, args);
}

}  // namespace builtin::moe
