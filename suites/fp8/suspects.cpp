#include "suites/fp8/suspects.hpp"

#include <fmt/core.h>

#include "suites/harness/diagnosis/inquiry.hpp"
#include "suites/harness/stride_contract.hpp"

namespace qc {

Suspects gemm_suspects(const Tensor& codes, const StridedTensor& scales, const Estimates& input,
                       const BlockScaled& weights, GemmReference reference) {
  return [&, reference = std::move(reference)](Inquiry& inquiry) {
    if (std::ssize(scales.memory) < element_count(scales.layout.shape) * size_of(DType::kF32))
      return;
    for (const auto& [read, held] : {std::pair(MatrixForm::kRowMajor, MatrixForm::kColumnMajor),
                                     std::pair(MatrixForm::kColumnMajor, MatrixForm::kRowMajor)}) {
      // If they are not right in the other order either, the order is not the cause.
      const Grid<double> meant = BlockScaled{codes, read_as(scales, held)}.dequantize();
      if (!Comparison(meant, input).passed()) continue;
      const BlockScaled misread{codes, read_as(scales, read)};
      inquiry.suspect(
          {MistakeKind::kScaleLayout,
           fmt::format("the input's scales have {} bytes under strides {}, and were read as {}",
                       kMatrixFormNames(held), to_string(scales.layout.strides),
                       kMatrixFormNames(read))},
          [&] { return reference(exactly(misread.dequantize()), weights); });
    }
  };
}

Suspects fp8_weight_suspects(const Grid<double>& expected) {
  return [&](Inquiry& inquiry) {
    inquiry.suspect({MistakeKind::kScaleEncoding,
                     "e4m3fn bytes are read as e4m3fnuz, and their scales not doubled"},
                    [&] {
                      Estimates halved = exactly(expected);
                      for (Estimate& cell : halved.cells()) cell.value /= 2;
                      return halved;
                    });
  };
}

Suspects quantized_layer_suspects(const std::vector<Expert>& experts, const RoutedTokens& tokens,
                                  Parallelism parallelism, const ActivationQuantizers& quantizers,
                                  QuantizedLayerReference reference) {
  return [&, parallelism, reference = std::move(reference)](Inquiry& inquiry) {
    const auto suspect = [&](const Cause& cause, const Quantizer& first, const Quantizer& second) {
      inquiry.suspect(cause, [&] { return reference(experts, tokens, {first, second}); });
    };
    using enum MistakeKind;
    const Quantizer none{kFloat32, ScaleRule::kStatic};
    auto [first, second] = quantizers;
    suspect({kDispatch, "the second GEMM's input is not quantized"}, first, none);
    suspect({kDispatch, "the first GEMM's input is not quantized"}, none, second);
    suspect({kDispatch, "activations are not quantized"}, none, none);
    if (first.max == kE2m1.max()) {
      for (const auto& [name, rule] :
           {std::pair("even", ScaleRule::kMxEven), std::pair("floor", ScaleRule::kMxFloor),
            std::pair("ceil", ScaleRule::kPowerOfTwo)}) {
        first.rule = second.rule = rule;
        suspect({kScaleEncoding,
                 fmt::format("scales follow the rule '{}'; declare fp8.mx_scale_rule", name)},
                first, second);
      }
    } else if (first.element.max() == kE4m3fnuz.max()) {
      for (const double max : {240, 224}) {
        first.max = second.max = max;
        suspect({kScaleEncoding, fmt::format("codes end at {}; declare fp8.fnuz_max", max)}, first,
                second);
      }
    }
    layer_suspects(experts, tokens, parallelism,
                   [&](const std::vector<Expert>& changed, const RoutedTokens& routed) {
                     return reference(changed, routed, quantizers);
                   })(inquiry);
  };
}

}  // namespace qc
