// Generic ways to misread a weight matrix, for naming the cause of a failure. They live here so
// that the references hold no mistakes.
#pragma once

#include <span>
#include <string_view>

#include "references/formats/weight_matrix.hpp"
#include "suites/harness/failure.hpp"

namespace qc {

struct WeightMistake {
  MistakeKind kind;
  std::string_view cause;
  /// Row `row` of `weights` as the mistake reads it. `values` starts as the right row.
  void (*misread)(const WeightMatrix& weights, Index row, std::span<double> values);

  SharedWeights applied_to(SharedWeights weights) const;
};

std::span<const WeightMistake> weight_mistakes();

}  // namespace qc
