// One thread quantizes one group of one token.

#include <quantcheck/mutation.hpp>

#include "builtin/linear/activations.hpp"

namespace builtin {
namespace {

constexpr int kThreads = 64;
/// Keeps the scale of a group of zeros from being zero.
constexpr float kLeastAmax = 1e-10F;
constexpr float kInt8Min = -128;
constexpr float kInt8Max = 127;

struct QuantizeArguments {
  MatrixView input;
  ActivationFormat format;
  InputScale stored;
  int group_size;
  /// The bits of the largest magnitude in the input, if all of it shares a dynamic scale.
  int* tensor_amax;
  /// Either these three are filled, or `values` is.
  MatrixView codes;
  float* scales;
  int* zero_points;
  MatrixView values;
};

/// It always holds zero, so that a zero point is a code.
struct Range {
  float low = 0;
  float high = 0;

  __device__ float amax() const { return fmaxf(fmaxf(-low, high), kLeastAmax); }
};

struct Grid {
  float scale;
  float zero_point = 0;
};

__device__ Range range_of(const MatrixView& input, std::int64_t token, int begin, int end) {
  Range range;
  for (int col = begin; col < end; ++col) {
    const float value = input.load(token, col);
    range = {fminf(range.low, value), fmaxf(range.high, value)};
  }
  return range;
}

/// Adds `carry` to the mantissa, and keeps the exponent that results.
__device__ float exponent_after(float value, std::uint32_t carry) {
  return same_bits<float>((same_bits<std::uint32_t>(value) + carry) & 0x7F800000U);
}

__device__ Grid grid_for(const QuantizeArguments& args, Range range) {
  const SmallFloat type = small_float(args.format.element);
  const float amax =
      args.tensor_amax == nullptr ? range.amax() : same_bits<float>(*args.tensor_amax);
  const float scale = amax / (args.format.element == Element::kInt8 ? kInt8Max : type.max);
  switch (args.format.rule) {
    case ScaleRule::kAmax: return {scale};
    case ScaleRule::kPowerOfTwo: return {exponent_after(scale, 0x7FFFFFU)};
    case ScaleRule::kMx:
      return {exponent_after(amax, 0x400000U >> type.mantissa_bits) / exponent_after(type.max, 0)};
    case ScaleRule::kRange: {
      const float step = fmaxf(range.high - range.low, 2 * kLeastAmax) / (kInt8Max - kInt8Min);
      return {step, kInt8Min - rintf(range.low / step)};
    }
    case ScaleRule::kTwoLevel:
      return {args.stored.scale * small_float(Element::kE4m3).nearest(scale / args.stored.scale)};
    case ScaleRule::kStaticWithZeroPoint:
      return {args.stored.scale, static_cast<float>(args.stored.zero_point)};
    default: return {args.stored.scale};
  }
}

__device__ float code_for(Element element, Grid grid, float value) {
  // A block's E4M3 scale may have rounded to zero.
  const float quotient = grid.scale == 0 ? 0 : value / grid.scale;
  if (element != Element::kInt8) return small_float(element).nearest(quotient);
  return fminf(fmaxf(rintf(quotient) + grid.zero_point, kInt8Min), kInt8Max);
}

__global__ void tensor_amax_kernel(MatrixView input, int* amax) {
  const std::int64_t token = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (token >= input.rows) return;
  // Positive floats are in the order of their bits.
  atomicMax(amax, same_bits<int>(range_of(input, token, 0, static_cast<int>(input.cols)).amax()));
}

__global__ void quantize_input_kernel(QuantizeArguments args) {
  const MatrixView input = args.input;
  const int width = static_cast<int>(input.cols);
  const int groups = blocks_for(width, args.group_size);
  const std::int64_t index = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const std::int64_t token = index / groups;
  if (token >= input.rows) return;
  const int begin = static_cast<int>(index % groups) * args.group_size;
  const int end = smaller(begin + args.group_size, width);
  const Grid grid = grid_for(args, range_of(input, token, begin, end));

  if (args.values.data != nullptr) {
    for (int col = begin; col < end; ++col) {
      const float code = code_for(args.format.element, grid, input.load(token, col));
      args.values.store(token, col, grid.scale * (code - grid.zero_point));
    }
    return;
  }
  args.scales[index] = grid.scale;
  args.zero_points[index] = static_cast<int>(grid.zero_point);
  std::int8_t* codes = static_cast<std::int8_t*>(args.codes.data) + token * args.codes.row_stride;
  for (int col = begin; col < padded_size(end); ++col) {
    const float value = col < end ? input.load(token, col) : 0;
    codes[col] = static_cast<std::int8_t>(code_for(Element::kInt8, grid, value));
  }
}

QuantizeArguments arguments_for(const DeviceTensor& input, const InputQuantizer& quantizer) {
  const int size = quantizer.format.group_size;
  return {input.matrix(), quantizer.format, quantizer.stored,
          size > 0 ? size : static_cast<int>(input.size(1))};
}

void launch(QuantizeArguments args) {
  const std::int64_t tokens = args.input.rows;
  DeviceTensor amax;
  if (args.format.group_size == ActivationFormat::kTensor && args.format.rule == ScaleRule::kAmax) {
    amax = DeviceTensor(HostTensor(QC_INT32, {1}));
    args.tensor_amax = amax.data<int>();
    runtime::launch(tensor_amax_kernel, blocks_for<std::int64_t>(tokens, kThreads), kThreads,
                    args.input, args.tensor_amax);
  }
  const std::int64_t groups = tokens * blocks_for<std::int64_t>(args.input.cols, args.group_size);
  runtime::launch(quantize_input_kernel, blocks_for<std::int64_t>(groups, kThreads), kThreads,
                  args);
}

}  // namespace

Int8Activations quantize_to_int8(const DeviceTensor& input, const InputQuantizer& quantizer) {
  QuantizeArguments args = arguments_for(input, quantizer);
  const Shape groups{input.size(0), blocks_for<std::int64_t>(input.size(1), args.group_size)};
  Int8Activations result{{QC_INT8, {input.size(0), padded_size(input.size(1))}},
                         {QC_FLOAT32, groups},
                         {QC_INT32, groups}};
  args.codes = result.codes.matrix();
  args.scales = result.scales.data<float>();
  args.zero_points = result.zero_points.data<int>();
  launch(args);
  return result;
}

DeviceTensor quantize_and_back(const DeviceTensor& input, const InputQuantizer& quantizer) {
  if (QC_MUTANT("mxfp6-activations-fall-through") && quantizer.name.starts_with("mxfp6"))
    return input;
  QuantizeArguments args = arguments_for(input, quantizer);
  if (QC_MUTANT("token-scale-keeps-hidden-axis") &&
      quantizer.format.group_size == ActivationFormat::kToken)
    args.group_size = 1;
  DeviceTensor values(QC_FLOAT32, input.shape());
  args.values = values.matrix();
  launch(args);
  return values;
}

}  // namespace builtin
