// The weights' side of the terms in error_terms.hpp, for a padded tile.
#pragma once

#include <optional>

#include "references/bounds/estimate.hpp"
#include "references/ops/fast/dot_products.hpp"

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

/// The rows of both start at a line. The terms come out padded too.
void write_terms(const WeightTerm& term, const StridedRows<double>& weights,
                 const StridedRows<float>& terms);
void write_terms(const WeightTerm& term, const StridedRows<double>& weights,
                 const StridedRows<double>& terms);

}  // namespace qc
