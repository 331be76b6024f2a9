#pragma once

#include <string>
#include <vector>

#include "references/base/tensor.hpp"

namespace qc {

struct MatrixSize;
struct TensorSpec;

/// A format that no decoder reads, and whose tensors are known all the same: "weight" holds each
/// row's codes side by side, and other tensors have a value for each group of a row.
struct Outline {
  /// As a message calls it.
  std::string id;
  Index bits = 8;
  /// The types that "weight" may have. They are of one size.
  std::vector<DType> words;
  /// 0: the whole row, and the other tensors are then vectors.
  Index group_size = 0;
  std::vector<std::string> tables;
  std::vector<DType> table_types;

  /// `codes` has at least two dimensions, of which the last two are the matrix's.
  MatrixSize size_of(const Shape& codes) const;
  /// The codes come first. `stacked` are the dimensions before a matrix's.
  std::vector<TensorSpec> tensors(MatrixSize size, const Shape& stacked) const;
  MatrixSize alignment() const;
  bool operator==(const Outline&) const = default;
};

}  // namespace qc
