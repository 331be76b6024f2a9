#include <quantcheck/mutation.hpp>

#include "builtin/quantize/kernels.hpp"
#include "builtin/quantize/known_bugs.hpp"
#include "builtin/quantize/scaling.hpp"

namespace builtin {
namespace {

/// Two waves of 64, or four of 32.
constexpr int kThreads = 128;
constexpr int kMostWaves = kThreads / 32;
constexpr float kInt8Max = 127;

/// Once in a kernel: nothing guards the shared memory against a second use.
template <class Combine>
__device__ float over_block(float value, Combine combine) {
  __shared__ float of_wave[kMostWaves];
  value = over_wave(value, combine);
  if (threadIdx.x % warpSize == 0) of_wave[threadIdx.x / warpSize] = value;
  __syncthreads();
  value = of_wave[0];
  for (int wave = 1; wave < kThreads / warpSize; ++wave) value = combine(value, of_wave[wave]);
  return value;
}

__device__ float largest_code(const QuantizeTarget& target) {
  const qc_dtype dtype = target.output.codes.dtype;
  if (dtype == kE2m1Pairs) return kE2m1Max;
  if (dtype == QC_INT8) return kInt8Max;
  if (QC_MUTANT("reference-uses-other-fp8-max") && dtype == QC_FLOAT8_E4M3FNUZ) return 224;
  return fp8_max(QC_MUTANT("fnuz-max-used-on-fn-device") ? Fp8Type::kE4m3fnuz : fp8_type_of(dtype));
}

__device__ bool has_exponent_scales(const QuantizeTarget& target) {
  return target.output.codes.dtype == kE2m1Pairs || target.source == ScaleSource::kAmaxPowerOfTwo;
}

__device__ float least_amax(const QuantizeTarget& target) {
  if (QC_MUTANT("zero-group-e8m0-scale") && has_exponent_scales(target)) return 0;
  if (QC_MUTANT("zero-activation-block-nan") && !has_exponent_scales(target)) return 0;
  return kLeastAmax;
}

__device__ std::uint8_t e2m1_code(float value) {
  if (QC_MUTANT("reference-rounds-ties-differently")) value = bugs::off_a_tie(value);
  return float_to_e2m1(value);
}

/// Rounds to nearest, ties to even. `value` is within the codes' range.
__device__ std::uint8_t byte_code(qc_dtype dtype, float value) {
  if (dtype == QC_INT8) return static_cast<std::uint8_t>(static_cast<int>(rintf(value)));
  return float_to_fp8(fp8_type_of(dtype), value);
}

__device__ float scale_for(const QuantizeTarget& target, float amax) {
  MxRounding rounding = target.arithmetic.mx_rounding;
  if (QC_MUTANT("mx-even-rule-floors") && rounding == MxRounding::kEven)
    rounding = MxRounding::kFloor;
  if (target.output.codes.dtype == kE2m1Pairs && rounding != MxRounding::kCeil)
    return power_of_two_near(amax, rounding == MxRounding::kEven ? 0x200000U : 0) / 4;
  const float scale = amax / largest_code(target);
  return has_exponent_scales(target) ? power_of_two_near(scale, 0x7FFFFFU) : scale;
}

__device__ float to_code_range(const QuantizeTarget& target, float value, float scale, float amax) {
  const float limit = largest_code(target);
  const Division division = target.arithmetic.division;
  const bool follows_amax =
      target.source == ScaleSource::kAmax && target.output.codes.dtype != kE2m1Pairs;
  if (division == Division::kDirect) {
    value /= scale;
  } else {
    value *= division == Division::kByMaxOverAmax && follows_amax ? limit / amax : 1 / scale;
  }
  return QC_MUTANT("fp8-clamp-missing") ? value : fminf(fmaxf(value, -limit), limit);
}

/// The block's waves take the row's groups in turn. `value_at` takes a column.
template <class Values>
__device__ void quantize_row(const QuantizeTarget& target, std::int64_t row, Values value_at) {
  const ScaledView& output = target.output;
  const int size = static_cast<int>(output.scales.group_size);
  const int width = static_cast<int>(output.width);
  const int lane = threadIdx.x % warpSize;
  for (int group = threadIdx.x / warpSize; group * size < width; group += kThreads / warpSize) {
    const int first = group * size;
    const int end = smaller(first + size, width);
    float amax = least_amax(target);
    float scale = 0;
    if (target.source == ScaleSource::kGiven) {
      scale = output.scales.load(row, group);
    } else {
      for (int col = first + lane; col < end; col += warpSize)
        amax = fmaxf(amax, fabsf(value_at(col)));
      amax = over_wave(amax, Larger());
      scale = scale_for(target, amax);
      if (lane == 0) output.scales.store(row, group, scale);
      if (QC_MUTANT("fp8-transposed-path-inverts-twice") && lane == 0 &&
          output.scales.group_stride != 1)
        output.scales.store(row, group, bugs::inverted_twice(scale));
    }

    const auto scaled = [&](int col) { return to_code_range(target, value_at(col), scale, amax); };
    if (output.codes.dtype == kE2m1Pairs) {
      for (int col = first + 2 * lane; col < end; col += 2 * warpSize)
        output.byte(row, col / 2) = e2m1_code(scaled(col)) | e2m1_code(scaled(col + 1)) << 4;
    } else {
      for (int col = first + lane; col < end; col += warpSize)
        output.byte(row, col) = byte_code(output.codes.dtype, scaled(col));
    }
  }
}

struct NormArguments {
  FloatView input;
  FloatView residual;
  FloatView weight;
  float epsilon;
  MatrixView sum;
  MatrixView normed;
  qc_dtype dtype;
  QuantizeTarget target;

  __device__ float residual_at(int col) const {
    return residual.elements.data == nullptr ? 0 : residual.load(0, blockIdx.x, col);
  }
  __device__ float rounded_if(bool rounds, float value) const {
    return rounds ? rounded(dtype, value) : value;
  }
  /// What is normalized.
  __device__ float sum_at(int col) const {
    const int last = static_cast<int>(input.outer_size) - 1;
    float total = 0;
    for (int split = 0; split <= last; ++split)
      total +=
          input.load(target.arithmetic.serial_backwards ? last - split : split, blockIdx.x, col);
    QC_UNLESS_BUG("fp8-residual-after-norm") total += residual_at(col);
    return rounded_if(target.arithmetic.rounds_intermediates, total);
  }
};

__global__ void sum_norm_quantize_kernel(NormArguments args) {
  const Arithmetic& arithmetic = args.target.arithmetic;
  const int width = static_cast<int>(args.input.inner_size);
  for (int col = threadIdx.x; args.sum.data != nullptr && col < width; col += kThreads) {
    float sum = args.sum_at(col);
    if (QC_MUTANT("fp8-residual-after-norm")) sum += args.residual_at(col);
    args.sum.store(blockIdx.x, col, sum);
  }
  if (args.weight.elements.data == nullptr) return;

  const int thread = threadIdx.x;
  const int threads = arithmetic.serial_backwards ? 1 : kThreads;
  float squares = 0;
  for (int i = thread; thread < threads && i < width; i += threads) {
    const float value = args.sum_at(arithmetic.serial_backwards ? width - 1 - i : i);
    squares += value * value;
  }
  const float rms = sqrtf(over_block(squares, Add()) / static_cast<float>(width) + args.epsilon);

  const auto normed_at = [&](int col) {
    const float sum = args.sum_at(col);
    const float unit = arithmetic.division == Division::kDirect ? sum / rms : sum * (1 / rms);
    float value = args.rounded_if(arithmetic.rounds_every_step, unit) * args.weight.load(0, 0, col);
    if (QC_MUTANT("fp8-residual-after-norm")) value += args.residual_at(col);
    return args.rounded_if(arithmetic.rounds_intermediates, value);
  };
  for (int col = threadIdx.x; args.normed.data != nullptr && col < width; col += kThreads)
    args.normed.store(blockIdx.x, col, normed_at(col));
  if (args.target.output.codes.data != nullptr) quantize_row(args.target, blockIdx.x, normed_at);
}

__global__ void quantize_kernel(FloatView input, bool has_heads, QuantizeTarget target) {
  const int head_size = static_cast<int>(input.inner_size);
  quantize_row(target, blockIdx.x, [&](int col) {
    return has_heads ? input.load(blockIdx.x, col / head_size, col % head_size)
                     : input.load(0, blockIdx.x, col);
  });
}

__global__ void scale_whole_tensor_kernel(MatrixView input, QuantizeTarget target) {
  float amax = kLeastAmax;
  for (std::int64_t i = threadIdx.x; i < input.rows * input.cols; i += kThreads)
    amax = fmaxf(amax, fabsf(input.load(i / input.cols, i % input.cols)));
  amax = over_block(amax, Larger());
  if (threadIdx.x == 0) target.output.scales.store(0, 0, scale_for(target, amax));
}

}  // namespace

void sum_norm_quantize(const NormTensors& tensors, qc_dtype dtype, const QuantizeTarget& target) {
  const FloatView input(tensors.input);
  runtime::launch(
      sum_norm_quantize_kernel, input.middle_size, kThreads,
      NormArguments{input, FloatView(tensors.residual), FloatView(tensors.weight), tensors.epsilon,
                    tensors.sum.matrix(), tensors.normed.matrix(), dtype, target});
}

void quantize(const DeviceTensor& input, const QuantizeTarget& target) {
  runtime::launch(quantize_kernel, input.size(0), kThreads, FloatView(input),
                  input.shape().size() == 3, target);
}

void scale_whole_tensor(const DeviceTensor& input, const QuantizeTarget& target) {
  runtime::launch(scale_whole_tensor_kernel, 1, kThreads, input.matrix(), target);
}

}  // namespace builtin
