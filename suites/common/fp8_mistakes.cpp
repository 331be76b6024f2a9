#include "suites/common/fp8_mistakes.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "suites/common/quantizer_mistakes.hpp"
#include "suites/common/shuffle_mistakes.hpp"
#include "suites/harness/diagnosis/inquiry.hpp"
#include "suites/common/weight_mistakes.hpp"

namespace qc {
namespace {

using enum MistakeKind;
using LayerOutcome = std::function<Estimates(const std::vector<Expert>&)>;

std::shared_ptr<QuantizedMatrix> as_facts(const BlockScaled& stored) {
  const Shape& shape = stored.codes.shape();
  auto facts = std::make_shared<QuantizedMatrix>(Scheme{.layout = "fp8-block",
                                                        .bits = 8,
                                                        .group_size = kGemmBlock,
                                                        .block_rows = stored.block_rows},
                                                 shape[0], shape[1]);
  facts->float_codes = true;
  facts->scales = stored.scales.to_grid();
  for (Index i = 0; float& level : facts->levels.cells())
    level = static_cast<float>(stored.codes.at(i++));
  return facts;
}

void suspect_scale_forms(Inquiry& inquiry, const Tensor& codes, const StridedTensor& scales,
                         const Estimates& input,
                         const std::function<Estimates(const Estimates&)>& outcome) {
  if (std::ssize(scales.memory) < element_count(scales.layout.shape) * size_of(DType::kF32)) return;
  for (const auto& [read, held] : {std::pair(MatrixForm::kRowMajor, MatrixForm::kColumnMajor),
                                   std::pair(MatrixForm::kColumnMajor, MatrixForm::kRowMajor)}) {
    // If they are not right in the other order either, the order is not the cause.
    const Grid<double> meant = BlockScaled{codes, read_as(scales, held)}.dequantize();
    if (!Comparison(meant, input).passed()) continue;
    const BlockScaled misread{codes, read_as(scales, read)};
    inquiry.suspect(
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

/// An engine shuffles all its experts as one matrix, with each one's gate above its up.
void suspect_shuffles(Inquiry& inquiry, const std::vector<Expert>& experts,
                      const LayerOutcome& outcome) {
  std::vector<SharedWeights> firsts;
  std::vector<SharedWeights> seconds;
  for (const Expert& expert : experts) {
    firsts.insert(firsts.end(), {expert.gate, expert.up});
    seconds.push_back(expert.down);
  }
  if (!fused(firsts) || !fused(seconds)) return;
  for (const ShuffleMistake& mistake : shuffle_mistakes()) {
    inquiry.suspect(mistake.cause, [&] {
      const auto first = fused(firsts);
      const auto second = fused(seconds);
      mistake.misread(*first);
      mistake.misread(*second);
      std::vector<Expert> changed = experts;
      for (Index number = 0; Expert& expert : changed) {
        const Index units = expert.intermediate();
        const Index hidden = expert.hidden();
        expert.gate = some_rows(first, {2 * number * units, units}, 1);
        expert.up = some_rows(first, {(2 * number + 1) * units, units}, 1);
        expert.down = some_rows(second, {number++ * hidden, hidden}, 1);
      }
      return outcome(changed);
    });
  }
}

/// Under a stored scale a value can lie past the last code, and FP8 has only a NaN there.
void suspect_missing_clamp(Inquiry& inquiry, const ActivationQuantizers& quantizers,
                           const Grid<double>& hidden_states) {
  const Quantizer& first = quantizers.hidden_states;
  if (first.rule != ScaleRule::kStatic) return;
  bool any_beyond = false;
  for (Index token = 0; token < hidden_states.rows(); ++token) {
    const auto beyond = [&](double value) {
      return std::abs(value) / first.static_scale > 1.125 * first.element.max();
    };
    if (std::ranges::none_of(hidden_states.row(token), beyond)) continue;
    if (std::ranges::any_of(inquiry.actual().row(token),
                            [](double value) { return !std::isnan(value); }))
      return;
    any_beyond = true;
  }
  if (any_beyond)
    inquiry.conclude(
        {kOverflow, "values past the last code are not clamped: every token that has one is NaN"});
}

}  // namespace

Suspects gemm_suspects(const Tensor& codes, const StridedTensor& scales, const Estimates& input,
                       const BlockScaled& weights, GemmReference reference) {
  return [&, reference = std::move(reference)](Inquiry& inquiry) {
    const auto right_weights = as_facts(weights);
    suspect_scale_forms(inquiry, codes, scales, input,
                        [&](const Estimates& x) { return reference(x, *right_weights); });
    const std::optional<Tensor> input_scales = meant_scales(codes, scales, input);
    if (!input_scales) return;

    const SharedWeights right_input = as_facts({codes, *input_scales});
    const auto suspect = [&](const Cause& cause, const std::string& prefix, const SharedWeights& x,
                             const SharedWeights& matrix) {
      inquiry.suspect({cause.kind, prefix + cause.words},
                      [&] { return reference(exactly(x->dequantize()), *matrix); });
    };
    for (const WeightMistake& mistake : weight_mistakes()) {
      if (!mistake.applies(*right_weights)) continue;
      suspect(mistake.cause, "", right_input, mistake.applied_to(right_weights));
      suspect(mistake.cause, "in the input, ", mistake.applied_to(right_input), right_weights);
      suspect(mistake.cause, "in the input and the weights, ", mistake.applied_to(right_input),
              mistake.applied_to(right_weights));
    }
    for (const ShuffleMistake& mistake : shuffle_mistakes()) {
      const auto misread = std::make_shared<QuantizedMatrix>(*right_weights);
      mistake.misread(*misread);
      suspect(mistake.cause, "", right_input, misread);
    }
  };
}

Suspects fp8_weight_suspects(const Grid<double>& expected) {
  return [&](Inquiry& inquiry) {
    inquiry.suspect(
        {kScaleEncoding, "e4m3fn bytes are read as e4m3fnuz, and their scales not doubled"},
        [&] { return scaled(inquiry.expected(), 0.5); });
    inquiry.suspect_cells({kOverflow, "minus zero is kept, and that byte is the NaN of e4m3fnuz"},
                          [&](Index row, Index col) {
                            return expected(row, col) == 0 && std::signbit(expected(row, col));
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
    const Quantizer none{kFloat32, ScaleRule::kStatic};
    const auto& [first, second] = quantizers;
    suspect({kActivation, "the second GEMM's input is not quantized"}, first, none);
    suspect({kDispatch, "activations are not quantized, as in a kernel for weights alone"}, none,
            none);
    suspect({kDispatch, "the first GEMM's input is not quantized"}, none, second);
    for (const auto& [cause, mistaken] : mistaken_quantizers(first)) {
      Quantizer likewise = second;
      likewise.rule = mistaken.rule;
      likewise.max = mistaken.max;
      suspect(cause, mistaken, likewise);
    }
    suspect_missing_clamp(inquiry, quantizers, tokens.hidden_states.to_grid());
    if (parallelism.ranks() == 1)
      suspect_shuffles(inquiry, experts, [&](const std::vector<Expert>& changed) {
        return reference(changed, tokens, quantizers);
      });
    layer_suspects(experts, tokens, parallelism,
                   [&](const std::vector<Expert>& changed, const RoutedTokens& routed) {
                     return reference(changed, routed, quantizers);
                   })(inquiry);
  };
}

}  // namespace qc
