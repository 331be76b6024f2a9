#include "suites/loading/suspects.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "generators/model/linear_share.hpp"
#include "suites/harness/diagnosis/inquiry.hpp"
#include "suites/common/weight_mistakes.hpp"

namespace qc {
namespace {

using enum MistakeKind;

/// The output's columns for each matrix that the module fuses.
std::vector<Range> parts_of(ModuleKind kind, const ModuleWeights& weights, Index width) {
  const Index in_each = kind == ModuleKind::kQkv ? 3 : 1;
  Index rows = 0;
  for (const SharedWeights& matrix : weights) rows += matrix->rows();
  std::vector<Range> parts;
  for (const SharedWeights& matrix : weights) {
    for (Index part = 0; part < in_each; ++part)
      parts.push_back(
          {parts.empty() ? 0 : parts.back().end(), matrix->rows() / in_each * width / rows});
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
void suspect_unloaded_parts(Inquiry& inquiry, const ModuleWeights& weights,
                            const std::vector<Range>& parts) {
  const auto is_blank = [](double value) { return value == 0 || std::isnan(value); };
  Estimates mistaken = inquiry.expected();
  for (const Range& part : parts) {
    const auto first_row = inquiry.actual().row(0).subspan(part.first, part.count);
    if (!std::ranges::all_of(first_row, is_blank)) continue;
    for (Index row = 0; row < mistaken.rows(); ++row)
      std::ranges::fill(mistaken.row(row).subspan(part.first, part.count),
                        Estimate{first_row.front()});
  }
  const auto is_quantized = [](const SharedWeights& matrix) {
    return facts_of(*matrix) != nullptr && facts_of(*matrix)->scheme.quantized();
  };
  const bool mixed =
      std::ranges::any_of(weights, is_quantized) && !std::ranges::all_of(weights, is_quantized);
  inquiry.suspect(
      mixed ? Cause{kNameMatching,
                    "only some parts of the fused module are quantized, and it is loaded as if all "
                    "were alike"}
            : Cause{kUninitialised, "the weights or scales of part of the module are never loaded"},
      [&] { return mistaken; });
}

}  // namespace

Suspects linear_suspects(ModuleKind kind, const ModuleWeights& weights, Index rank, Index ranks,
                         const Tensor& input, const Numerics& numerics) {
  return [=, &weights, &input](Inquiry& inquiry) {
    const auto misread = [&](const WeightMistake& mistake) {
      if (!mistake.applies(*weights.front())) return;
      inquiry.suspect(mistake.cause, [&] {
        ModuleWeights changed = weights;
        for (SharedWeights& matrix : changed) matrix = mistake.applied_to(matrix);
        return LinearShare(kind, changed, rank, ranks).output_for(input, numerics);
      });
    };
    const std::vector<Range> parts = parts_of(kind, weights, inquiry.actual().cols());
    name_parts(inquiry.places(), parts);
    suspect_unloaded_parts(inquiry, weights, parts);
    for (Index other = 0; other < ranks; ++other) {
      inquiry.suspect(
          {kSharding, fmt::format("rank {} holds the shard of rank {}", rank, other)},
          [&] { return LinearShare(kind, weights, other, ranks).output_for(input, numerics); });
    }
    inquiry.suspect({kActivation, "the parts of the fused module are in the opposite order"}, [&] {
      const ModuleWeights reversed(weights.rbegin(), weights.rend());
      return LinearShare(kind, reversed, rank, ranks).output_for(input, numerics);
    });
    misread({{kNameMatching,
              "a quantized module is taken for a float one: its codes are used as weights"},
             [](const WeightMatrix& matrix) {
               return facts_of(matrix) != nullptr && facts_of(matrix)->float_codes;
             },
             [](StoredRow& row) { row.scales.assign(row.scales.size(), 1); }});
    for (const WeightMistake& mistake : weight_mistakes()) misread(mistake);
  };
}

}  // namespace qc
