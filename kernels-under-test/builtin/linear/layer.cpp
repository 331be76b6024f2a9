#include "builtin/linear/layer.hpp"

#include <algorithm>
#include <numeric>

#include <quantcheck/mutation.hpp>

#include "builtin/linear/known_bugs.hpp"
#include "builtin/support/errors.hpp"

namespace builtin::linear {
namespace {

/// A sum of this many products of 8-bit codes is still exact as a float32.
constexpr int kLongestIntegerStep = 256;

std::optional<IntegerPlan> plan_integers(const Scheme& scheme, const InputQuantizer& quantizer,
                                         const KernelWeights& weights) {
  const ActivationFormat& format = quantizer.format;
  const int step =
      std::gcd(kLongestIntegerStep, std::gcd(scheme.group_size, std::max(format.group_size, 0)));
  const bool integers = scheme.type == CodeType::kUnsigned || scheme.type == CodeType::kSigned;
  if (format.type != CodeType::kSigned || !integers || scheme.act_order ||
      step % kSizeMultiple != 0)
    return std::nullopt;
  if (!format.has_zero_points) return IntegerPlan{step};
  int factor = 1;
  if (format.scaling == Scaling::kStatic) {
    QC_UNLESS_BUG("static-zero-point-not-in-column-sums") factor = quantizer.stored.zero_point;
  }
  return IntegerPlan{step, sum_columns(weights, step, factor)};
}

}  // namespace

Layer::Layer(LoadedWeights weights, HostTensor bias, const std::string& activations)
    : quantizer_(input_quantizer(activations, weights)),
      scheme_(weights.scheme),
      loaded_(std::move(weights)),
      loaded_bias_(std::move(bias)) {}

void Layer::process() {
  workspace_ = DeviceTensor(HostTensor(QC_FLOAT32, {kDecodeTokens, loaded_.size_n()}));
  weights_ = process_weights(std::move(loaded_));
  loaded_bias_.shape = {1, element_count(loaded_bias_.shape)};
  if (QC_MUTANT("bias-permuted-but-added-in-order")) bugs::permute_as_tiles(loaded_bias_);
  bias_ = DeviceTensor(loaded_bias_);
  if (scheme_ && quantizer_) integer_plan_ = plan_integers(*scheme_, *quantizer_, weights_);
}

/// As in vLLM on RDNA3, MXFP4 weights take int8 activations only while decoding.
bool Layer::quantizes(std::int64_t tokens) const {
  if (!quantizer_) return false;
  return tokens <= kDecodeTokens || quantizer_->format.type != CodeType::kSigned || !scheme_ ||
         scheme_->type != CodeType::kE2m1;
}

Outcome Layer::forward(const DeviceTensor& input, const DeviceTensor& output,
                       std::optional<Kernel> pinned) const {
  ensure(bias_.empty() || bias_.size(1) == output.size(1), "each output has a bias");
  const std::int64_t tokens = input.size(0);
  const bool takes_integers = integer_plan_ && input.size(1) % kSizeMultiple == 0;
  const Kernel for_floats = tokens <= kDecodeTokens ? Kernel::kDecode : Kernel::kTiled;
  const Kernel kernel = pinned.value_or(takes_integers ? Kernel::kInteger : for_floats);
  Outcome outcome{kKernels.at(static_cast<std::size_t>(kernel)).name,
                  quantizes(tokens) ? quantizer_->name : "float"};
  const Epilogue epilogue{output.matrix(), bias_.matrix()};

  if (tokens == 0) return outcome;
  if (kernel == Kernel::kInteger) {
    if (!takes_integers)
      throw Refusal(
          "the integer kernel needs int8 activations, and whole words of integer weights");
    if (QC_MUTANT("w4a8-runs-as-w4a16") && weights_.bits == 4) {
      tiled_gemm(input, weights_, epilogue);
      return outcome;
    }
    integer_gemm(input, *quantizer_, weights_, *integer_plan_, epilogue);
    return outcome;
  }
  const DeviceTensor values = quantizes(tokens) ? quantize_and_back(input, *quantizer_) : input;
  if (kernel == Kernel::kDecode) {
    decode_gemm(values, weights_, workspace_, epilogue);
  } else {
    tiled_gemm(values, weights_, epilogue);
  }
  return outcome;
}

}  // namespace builtin::linear
