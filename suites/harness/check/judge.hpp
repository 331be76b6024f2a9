#pragma once

#include <string>
#include <vector>

#include "references/base/tensor.hpp"
#include "references/bounds/estimate.hpp"
#include "suites/harness/check/failure.hpp"

namespace qc {

/// What an output and its two axes are called in a message.
struct Labels {
  std::string tensor = "output";
  std::string row = "row";
  std::string col = "column";
  /// Where only a sample is judged: the place in the whole output of each of its rows, or columns,
  /// in rising order.
  std::vector<Index> sampled_rows;
  std::vector<Index> sampled_cols;
  /// The values are computed from outputs, by more than picking, adding or multiplying them. No
  /// exported test can follow that, so the property also records what they rest on.
  bool derived = false;

  Index row_number(Index index) const { return sampled_rows.empty() ? index : sampled_rows[index]; }
  Index col_number(Index index) const { return sampled_cols.empty() ? index : sampled_cols[index]; }
};

/// An output held against its reference, element by element. There is no score for the whole.
class Comparison {
 public:
  /// Both have the same number of rows and columns, and must outlive this.
  Comparison(const Grid<double>& actual, const Estimates& expected);

  bool passed() const { return wrong_.empty(); }
  /// Row-major positions, in order.
  const std::vector<Index>& wrong() const { return wrong_; }
  /// The greatest error over its bound.
  double worst_ratio() const { return worst_ratio_; }
  /// The median of bound over |value|: how small a relative error the case can see.
  double median_slack() const;
  bool zeros_would_pass() const;
  /// The error that the element at a row-major position may have.
  double bound_at(Index position) const { return expected_.cells()[position].bound(sigmas_); }

  /// For a comparison that failed: how many elements are wrong and where, the first and the worst.
  std::string describe(const Labels& labels) const;
  ErrorMap error_map(const Labels& labels) const;

 private:
  double ratio_at(Index position) const;
  std::string element(Index position, const Labels& labels) const;

  const Grid<double>& actual_;
  const Estimates& expected_;
  double sigmas_;
  std::vector<Index> wrong_;
  Index worst_ = 0;
  double worst_ratio_ = 0;
};

/// The upper of two in the middle, and 0 if there are none.
double median_of(std::vector<double> values);

}  // namespace qc
