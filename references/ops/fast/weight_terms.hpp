// The weights' side of the terms in error_terms.hpp, for one tile.
#pragma once

#include <optional>

#include "references/bounds/estimate.hpp"
#include "references/ops/fast/panel.hpp"

namespace qc {

enum class ErrorTerm { kWorst, kVariance };

/// What a weight w adds to an error, for an input of 1.
struct WeightTerm {
  ErrorTerm kind;
  /// The multiple of |w| in the worst error, or of w² in the variance.
  double share;
  /// If there is one, what it does to w is added.
  std::optional<Rounding> rounding;
};

/// The rows of terms start at a line, and come out padded.
void write_terms(const WeightTerm& term, const TileWeights& weights,
                 const StridedRows<float>& terms);
void write_terms(const WeightTerm& term, const TileWeights& weights,
                 const StridedRows<double>& terms);

/// Adds to each row's count how many of its padded terms are not 0.
void count_nonzeros(const StridedRows<float>& terms, std::span<Index> counts);
void count_nonzeros(const StridedRows<double>& terms, std::span<Index> counts);

}  // namespace qc
