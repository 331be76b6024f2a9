// Weights as a mistaken reader sees them. This lives here so that the references hold no mistakes.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "generators/weights/quantized_matrix.hpp"
#include "suites/harness/check/failure.hpp"

namespace qc {

/// One row of a matrix, with an entry for each column: a weight is scale * (code - zero).
struct StoredRow {
  StoredRow(const WeightMatrix& whole, Index row);

  const WeightMatrix* matrix;
  /// Null unless the matrix was generated. A decoded one gives zeros of 0, and codes to suit.
  const QuantizedMatrix* logical;
  Index index;
  std::vector<double> codes;
  std::vector<double> zeros;
  std::vector<double> scales;

  Index size() const { return std::ssize(codes); }
  void write_weights(std::span<double> weights) const;
};

/// Null unless the matrix was generated.
const QuantizedMatrix* quantized_of(const WeightMatrix& matrix);

struct WeightMistake {
  Cause cause;
  /// Whether it can be made with this matrix.
  std::function<bool(const WeightMatrix&)> applies;
  std::function<void(StoredRow&)> misread;

  /// Rows are misread on demand. Gives `weights` itself unless the mistake applies.
  SharedWeights applied_to(SharedWeights weights) const;
};

/// The rows of generated matrices of one scheme and width, one below the other, as an engine fuses
/// them. Null if there are no such facts, or too many to copy.
std::shared_ptr<QuantizedMatrix> fused(const std::vector<SharedWeights>& parts);

}  // namespace qc
