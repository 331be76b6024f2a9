// Matrices that are read a row at a time, and views of them. None is ever held whole, so memory
// does not grow with a model.
#pragma once

#include <functional>

#include <Eigen/Core>

#include "references/base/tensor.hpp"
#include "references/quant/weight_matrix.hpp"

namespace qc::compare {

using Values = Eigen::ArrayXf;
using Table = Eigen::Array<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Fills `values`, which has a row's size. It may keep state, so it serves one thread.
using ReadRow = std::function<void(Index row, Values& values)>;

struct Matrix {
  Index rows = 0;
  Index cols = 0;
  std::function<ReadRow()> open;

  Index size() const { return rows * cols; }
  /// `some.count` rows, `step` apart.
  Table sample(Range some, Index step = 1) const;
  /// All values of a small matrix, such as a norm's one column.
  Values flattened() const;
};

/// A tensor of any number type, as rows of `cols` elements.
Matrix tensor_matrix(const Tensor& tensor, Index cols);
/// `decode` is called for each reading, because decoded weights may hold tables.
Matrix decoded_matrix(Index rows, Index cols, std::function<SharedWeights()> decode);

/// Row i is row `source(i)` of the whole.
Matrix picked_rows(Matrix whole, Index rows, std::function<Index(Index)> source);
Matrix transposed(Matrix matrix);
/// The matrix times a factor for each row and for each column. Either list may be empty.
Matrix scaled(Matrix matrix, Values of_rows, Values of_cols);

/// The sizes of Sylvester's orthonormal Hadamard matrices that mix runs of a matrix's outputs, and
/// of its inputs. Each is a power of two, and 1 changes nothing.
struct Rotation {
  Index outputs = 1;
  Index inputs = 1;
  /// Each row first loses its mean, as SpinQuant's embedding does.
  bool centered = false;

  auto operator<=>(const Rotation&) const = default;
};

Matrix rotated(Matrix matrix, Rotation rotation);

/// The middle value, or 0 if there is none.
double median_of(std::vector<double> values);
float median_of(const Values& values);

}  // namespace qc::compare
