// The activations of a fast product. Their values and errors lie in separate arrays, so that a pass
// over them takes whole vectors, and reads no errors where there are none.
#pragma once

#include <cstdlib>
#include <memory>
#include <span>
#include <vector>

#include "references/bounds/estimate_run.hpp"

namespace qc {

/// GCC vectorizes a loop over a row well only if the loop has these pointers in its own variables.
struct InputRow {
  Estimate operator[](Index col) const { return {value[col], worst[col], variance[col]}; }
  InputRow part(Range some) const {
    return {value + some.first, worst + some.first, variance + some.first, some.count};
  }

  const double* value;
  const double* worst;
  const double* variance;
  Index cols;
};

/// The most rows of activations that meet one panel. More would not stay in cache beside it.
inline constexpr Index kBatchRows = 64;

/// Up to kBatchRows rows, wherever they lie.
using Batch = std::vector<InputRow>;

/// `rows` rows, in batches of about equal size.
std::vector<Range> batches_of(Index rows);

class InputRows {
 public:
  /// Zeros, to be set.
  InputRows(Index rows, Index cols);
  explicit InputRows(const Estimates& x);
  /// Exact values. They are not copied, so they must outlive this, and cannot be set.
  explicit InputRows(const Grid<double>& x);

  InputRow row(Index index) const;
  Batch batch(Range rows) const;
  Estimates estimates() const;

  void set(Index row, Range cols, const EstimateRun& run);
  void set(Index row, Index first_col, std::span<const double> values);

 private:
  /// From calloc, whose pages cost nothing until a thread writes to them.
  using Cells = std::unique_ptr<double[], decltype(&std::free)>;
  static Cells zeros(Index count);

  Index rows_;
  Index cols_;
  /// Null if they are held here.
  const double* borrowed_values_ = nullptr;
  Cells values_;
  /// One row of each serves all borrowed values.
  Cells worst_;
  Cells variance_;
};

}  // namespace qc
