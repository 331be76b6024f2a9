#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "generators/layouts/encoder.hpp"
#include "generators/space/random.hpp"
#include "generators/weights/quantized_matrix.hpp"

namespace qc {

/// Makes the logical values of weight matrices in one scheme, for any layout.
class MatrixMaker {
 public:
  /// Matrices of one width from one maker share their group map and their matrix scale, as the
  /// projections of one input do in real checkpoints.
  MatrixMaker(const Scheme& scheme, DType dtype, Random random);

  /// Random codes, zero points and scales. Inputs of deviation 1 give outputs of about that.
  QuantizedMatrix dense(Index rows, Index cols);
  /// The same, but with only the lowest and the highest code and zero point.
  QuantizedMatrix extreme(Index rows, Index cols);
  /// Positive weights, of about the size of a dense matrix's, that differ only by their scales.
  QuantizedMatrix constant(Index rows, Index cols);
  /// Zero, except for a weight of about `magnitude` in each row that `column_of` gives a column.
  QuantizedMatrix selector(Index rows, Index cols, double magnitude,
                           const std::function<std::optional<Index>(Index row)>& column_of);

 private:
  QuantizedMatrix blank(Index rows, Index cols) const;
  QuantizedMatrix drawn_from(const std::vector<float>& levels, Index rows, Index cols);
  /// A scale within a factor of two of `typical`, that the layout can store.
  double scale_near(double typical, const QuantizedMatrix& matrix);

  Scheme scheme_;
  DType dtype_;
  Random random_;
  Random map_random_;
  const Encoder& encoder_;
  CodeBook codes_;
  /// A level well above the zero point.
  float raised_level_;
};

/// The size of a weight in a dense matrix of this width.
double typical_weight(Index cols);

struct MatrixBytes {
  /// As a QuantizedMatrix.
  Index logical;
  /// In its layout.
  Index stored;
};
/// About what a matrix of that many weights takes.
MatrixBytes bytes_of_matrix(const Scheme& scheme, DType dtype, Index weights);

}  // namespace qc
