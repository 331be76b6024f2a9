// The kernel for int8 activations and integer weights. A thread computes one output for a tile of
// tokens. With codes q and w, each step adds
//
//   scale of q · scale of w · (Σ q·w − zero point of q · Σ w)

#include <quantcheck/mutation.hpp>

#include "builtin/linear/dense_gemm.hpp"
#include "builtin/linear/weight_readers.hpp"

namespace builtin::linear {
namespace {

struct IntegerArguments {
  TokensView input;
  WeightsView weights;
  int step;
  const int* column_sums;
  Epilogue epilogue;
};

__device__ int dot(std::uint64_t codes, const int (&levels)[kSizeMultiple]) {
  int sum = 0;
  for (int i = 0; i < kSizeMultiple; ++i)
    sum += static_cast<std::int8_t>(codes >> (8 * i)) * levels[i];
  return sum;
}

template <int Bits>
__global__ void column_sums_kernel(WeightsView weights, int step, int factor, int* sums) {
  const int output = blockIdx.x * kTileN + threadIdx.x;
  if (output >= weights.codes.cols) return;
  PackedReader<Bits> reader(weights, 0, output);
  for (int first = 0; first < weights.size_k; first += step) {
    int sum = 0;
    for (int k = first; k < smaller(first + step, weights.size_k); k += kSizeMultiple) {
      int levels[kSizeMultiple];
      reader.read_integers(k, levels);
      for (const int level : levels) sum += level;
    }
    sums[first / step * weights.codes.cols + output] = factor * sum;
  }
}

/// What the zero point of a token adds to a step's sum.
__device__ std::int64_t correction(const IntegerArguments& args, std::int64_t token, int first,
                                   int output) {
  if (args.column_sums == nullptr) return 0;
  const std::int64_t sum = args.column_sums[first / args.step * args.weights.codes.cols + output];
  return args.input.format.scaling == Scaling::kStatic ? sum : args.input.zero_point(token) * sum;
}

template <int Bits>
__global__ void integer_kernel(IntegerArguments args) {
  const int output = blockIdx.y * kTileN + threadIdx.x;
  if (output >= args.epilogue.output.cols) return;
  const std::int64_t first_token = std::int64_t{blockIdx.x} * kTileM;
  const int tokens =
      static_cast<int>(smaller<std::int64_t>(kTileM, args.epilogue.output.rows - first_token));
  const int size_k = args.weights.size_k;
  const auto* codes =
      reinterpret_cast<const std::uint64_t*>(args.input.codes + first_token * size_k);
  PackedReader<Bits> reader(args.weights, 0, output);

  float totals[kTileM] = {};
  for (int first = 0; first < size_k; first += args.step) {
    int sums[kTileM] = {};
    for (int k = first; k < smaller(first + args.step, size_k); k += kSizeMultiple) {
      int levels[kSizeMultiple];
      reader.read_integers(k, levels);
      for (int place = 0; place < tokens; ++place)
        sums[place] += dot(codes[(place * size_k + k) / kSizeMultiple], levels);
    }
    for (int place = 0; place < tokens; ++place) {
      const std::int64_t token = first_token + place;
      auto sum = static_cast<float>(sums[place] - correction(args, token, first, output));
      if (QC_MUTANT("integer-sum-scaled-in-fp16")) sum = rounded(QC_FLOAT16, sum);
      totals[place] += sum * args.input.scale(token, first) * reader.scale();
    }
  }
  for (int place = 0; place < tokens; ++place)
    args.epilogue.store(first_token + place, output, totals[place]);
}

}  // namespace

DeviceTensor sum_columns(const KernelWeights& weights, int step, int factor) {
  const int size_k = static_cast<int>(weights.codes.size(1)) * 32 / weights.bits;
  const std::int64_t size_n = weights.codes.size(2);
  DeviceTensor sums(QC_INT32, {blocks_for(size_k, step), size_n});
  runtime::launch(weights.bits == 4 ? column_sums_kernel<4> : column_sums_kernel<8>,
                  blocks_for<std::int64_t>(size_n, kTileN), kTileN,
                  weights.checked_view(size_k, size_n), step, factor, sums.data<int>());
  return sums;
}

void integer_gemm(const DeviceTensor& input, const InputQuantizer& quantizer,
                  const KernelWeights& weights, const IntegerPlan& plan, Epilogue epilogue) {
  if (QC_MUTANT("scaled-mm-ignores-output-stride"))
    epilogue.output.row_stride = epilogue.output.cols;
  const QuantizedTokens tokens(input, quantizer);
  const IntegerArguments args{
      tokens.view(),
      weights.checked_view(static_cast<int>(input.size(1)), padded_size(epilogue.output.cols)),
      plan.step, plan.column_sums.data<int>(), epilogue};
  const dim3 grid(blocks_for<std::int64_t>(input.size(0), kTileM),
                  blocks_for<std::int64_t>(epilogue.output.cols, kTileN));
  runtime::launch(weights.bits == 4 ? integer_kernel<4> : integer_kernel<8>, grid, kTileN, args);
}

}  // namespace builtin::linear
