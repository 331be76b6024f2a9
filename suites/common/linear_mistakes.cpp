#include "suites/common/linear_mistakes.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

#include "generators/model/linear_share.hpp"
#include "suites/common/weight_mistakes.hpp"
#include "suites/harness/diagnosis/diagnoser.hpp"

namespace qc {
namespace {

using enum MistakeKind;

Index groups_in(const Linear& layer) {
  return layer.weights->group_of(layer.weights->cols() - 1) + 1;
}

/// What is added to an output in place of its bias.
constexpr auto kBiasMistakes =
    std::to_array<std::pair<const char*, double (*)(const Linear&, Index)>>({
        {"the bias is not added", [](const Linear&, Index) { return 0.0; }},
        {"the bias is added twice",
         [](const Linear& layer, Index row) { return 2 * layer.bias[row]; }},
        {"the bias is subtracted", [](const Linear& layer, Index row) { return -layer.bias[row]; }},
        {"the first output's bias is added to all",
         [](const Linear& layer, Index) { return layer.bias[0]; }},
        {"each output gets the bias of the next",
         [](const Linear& layer, Index row) { return layer.bias[(row + 1) % layer.bias.size()]; }},
        {"the bias is added once for each group",
         [](const Linear& layer, Index row) {
           return static_cast<double>(groups_in(layer)) * layer.bias[row];
         }},
        {"the bias is added before the scale",
         [](const Linear& layer, Index row) {
           return layer.weights->group_at(row, 0).scale * layer.bias[row];
         }},
        {"the bias is added before the scale",
         [](const Linear& layer, Index row) {
           return layer.weights->group_at(row, groups_in(layer) - 1).scale * layer.bias[row];
         }},
    });

/// The output's columns for each matrix that the module fuses.
std::vector<Range> parts_of(ModuleKind kind, const ModuleWeights& weights, Index width) {
  const Index in_each = kind == ModuleKind::kQkv ? 3 : 1;
  Index rows = 0;
  for (const Linear& layer : weights) rows += layer.weights->rows();
  std::vector<Range> parts;
  for (const Linear& layer : weights) {
    for (Index part = 0; part < in_each; ++part)
      parts.push_back(
          {parts.empty() ? 0 : parts.back().end(), layer.weights->rows() / in_each * width / rows});
  }
  return parts;
}

void name_parts(Places& places, const std::vector<Range>& parts) {
  for (Index number = 0; const Range& part : parts)
    places.name_cols(fmt::format("part {} of the fused module", number++),
                     [&](Index col) { return part.contains(col); });
  places.name_cols("the parts of the fused module after the first",
                   [&](Index col) { return col >= parts.front().end(); });
}

/// Memory that nothing was loaded into gives zeros or NaNs, in whole parts of the output.
void consider_unloaded_parts(Diagnoser& diagnoser, const ModuleWeights& weights,
                             const std::vector<Range>& parts) {
  const auto is_blank = [](double value) { return value == 0 || std::isnan(value); };
  Estimates mistaken = diagnoser.expected();
  for (const Range& part : parts) {
    const auto first_row = diagnoser.actual().row(0).subspan(part.first, part.count);
    if (!std::ranges::all_of(first_row, is_blank)) continue;
    for (Index row = 0; row < mistaken.rows(); ++row)
      std::ranges::fill(mistaken.row(row).subspan(part.first, part.count),
                        Estimate{first_row.front()});
  }
  const auto is_quantized = [](const Linear& layer) {
    const QuantizedMatrix* matrix = quantized_of(*layer.weights);
    return matrix != nullptr && matrix->scheme.quantized();
  };
  const bool mixed =
      std::ranges::any_of(weights, is_quantized) && !std::ranges::all_of(weights, is_quantized);
  diagnoser.consider(
      mixed ? Cause{kNameMatching,
                    "only some parts of the fused module are quantized, and it is loaded as if all "
                    "were alike"}
            : Cause{kUninitialised, "the weights or scales of part of the module are never loaded"},
      [&] { return mistaken; });
}

}  // namespace

Hypotheses linear_hypotheses(ModuleKind kind, const ModuleWeights& weights, Index rank, Index ranks,
                             const Tensor& input, const Numerics& numerics) {
  return [=, &weights, &input](Diagnoser& diagnoser) {
    const auto misread = [&](const WeightMistake& mistake) {
      if (!mistake.applies(*weights.front().weights)) return;
      diagnoser.consider(mistake.cause, [&] {
        ModuleWeights changed = weights;
        for (Linear& layer : changed) layer.weights = mistake.applied_to(layer.weights);
        return LinearShare(kind, changed, rank, ranks).output_for(input, numerics);
      });
    };
    const std::vector<Range> parts = parts_of(kind, weights, diagnoser.actual().cols());
    name_parts(diagnoser.places(), parts);
    consider_unloaded_parts(diagnoser, weights, parts);
    for (Index other = 0; other < ranks; ++other) {
      diagnoser.consider(
          {kSharding, fmt::format("rank {} holds the shard of rank {}", rank, other)},
          [&] { return LinearShare(kind, weights, other, ranks).output_for(input, numerics); });
    }
    diagnoser.consider(
        {kActivation, "the parts of the fused module are in the opposite order"}, [&] {
          const ModuleWeights reversed(weights.rbegin(), weights.rend());
          return LinearShare(kind, reversed, rank, ranks).output_for(input, numerics);
        });
    const auto consider_changed = [&](const Cause& cause,
                                      const std::function<void(Linear&)>& change) {
      diagnoser.consider(cause, [&] {
        ModuleWeights changed = weights;
        std::ranges::for_each(changed, change);
        return LinearShare(kind, changed, rank, ranks).output_for(input, numerics);
      });
    };
    for (const auto& [words, bias] : kBiasMistakes) {
      if (weights.front().bias.empty()) break;
      consider_changed({kActivation, words}, [wrong = bias](Linear& layer) {
        const Linear right = layer;
        for (Index row = 0; double& entry : layer.bias) entry = wrong(right, row++);
      });
    }
    const DType other = input.dtype() == DType::kF16 ? DType::kBF16 : DType::kF16;
    if (size_of(input.dtype()) == 2) {
      diagnoser.consider(
          {kScaleEncoding, fmt::format("the input is read as {}", name_of(other))}, [&] {
            return LinearShare(kind, weights, rank, ranks)
                .output_for(Tensor::from_bits(other, input.shape(), input.bytes()), numerics);
          });
    }
    if (weights.front().input) {
      consider_changed(
          {kDispatch, "the input stays float; if that is meant, report the fact activations"},
          [](Linear& layer) { layer.input.reset(); });
    }
    misread({{kNameMatching,
              "a quantized module is taken for a float one: its codes are used as weights"},
             [](const WeightMatrix& matrix) {
               return quantized_of(matrix) != nullptr && quantized_of(matrix)->float_codes;
             },
             [](StoredRow& row) { row.scales.assign(row.scales.size(), 1); }});
    for (const WeightMistake& mistake : weight_mistakes()) misread(mistake);
  };
}

}  // namespace qc
