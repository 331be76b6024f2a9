#include "suites/linear/mistakes.hpp"

#include <fmt/core.h>

#include "suites/common/shuffle_mistakes.hpp"
#include "suites/common/weight_mistakes.hpp"
#include "suites/harness/diagnosis/diagnoser.hpp"

namespace qc {
namespace {

using enum MistakeKind;

void consider_scale_forms(Diagnoser& diagnoser, const Tensor& codes, const StridedTensor& scales,
                          const Estimates& input,
                          const std::function<Estimates(const Estimates&)>& outcome) {
  if (std::ssize(scales.memory) < element_count(scales.layout.shape) * size_of(DType::kF32)) return;
  for (const auto& [read, held] : {std::pair(MatrixForm::kRowMajor, MatrixForm::kColumnMajor),
                                   std::pair(MatrixForm::kColumnMajor, MatrixForm::kRowMajor)}) {
    // If they are not right in the other order either, the order is not the cause.
    const Grid<double> meant = BlockScaled{codes, read_as(scales, held)}.dequantize();
    if (!Comparison(meant, input).passed()) continue;
    const BlockScaled misread{codes, read_as(scales, read)};
    diagnoser.consider(
        {kScaleLayout,
         fmt::format("the input's scales have {} bytes under strides {}, and were read as {}",
                     kMatrixFormNames(held), to_string(scales.layout.strides),
                     kMatrixFormNames(read))},
        [&] { return outcome(exactly(misread.dequantize())); });
  }
}

/// The scales in whichever order gives `input`, if one does.
std::optional<Tensor> meant_scales(const Tensor& codes, const StridedTensor& scales,
                                   const Estimates& input) {
  std::vector<Tensor> readings{scales.values()};
  if (std::ssize(scales.memory) >= readings.front().size() * size_of(DType::kF32))
    readings.push_back(read_as(scales, MatrixForm::kColumnMajor));
  for (const Tensor& reading : readings) {
    const Grid<double> values = BlockScaled{codes, reading}.dequantize();
    if (Comparison(values, input).passed()) return reading;
  }
  return std::nullopt;
}

}  // namespace

Hypotheses gemm_hypotheses(const Tensor& codes, const StridedTensor& scales, const Estimates& input,
                           const BlockScaled& weights, GemmReference reference) {
  return [&, reference = std::move(reference)](Diagnoser& diagnoser) {
    const auto right_weights = weights.values();
    consider_scale_forms(diagnoser, codes, scales, input,
                         [&](const Estimates& x) { return reference(x, *right_weights); });
    const std::optional<Tensor> input_scales = meant_scales(codes, scales, input);
    if (!input_scales) return;

    const SharedWeights right_input = BlockScaled{codes, *input_scales}.values();
    const auto consider = [&](const Cause& cause, const std::string& prefix, const SharedWeights& x,
                              const SharedWeights& matrix) {
      diagnoser.consider({cause.kind, prefix + cause.words},
                         [&] { return reference(exactly(x->dequantize()), *matrix); });
    };
    for (const WeightMistake& mistake : weight_mistakes()) {
      if (!mistake.applies(*right_weights)) continue;
      consider(mistake.cause, "", right_input, mistake.applied_to(right_weights));
      consider(mistake.cause, "in the input, ", mistake.applied_to(right_input), right_weights);
      consider(mistake.cause, "in the input and the weights, ", mistake.applied_to(right_input),
               mistake.applied_to(right_weights));
    }
    for (const ShuffleMistake& mistake : shuffle_mistakes()) {
      const auto misread = std::make_shared<QuantizedMatrix>(*right_weights);
      mistake.misread(*misread);
      consider(mistake.cause, "", right_input, misread);
    }
  };
}

}  // namespace qc
