#pragma once

#include <string>
#include <vector>

#include "references/formats/tensor.hpp"
#include "references/ops/estimate.hpp"

namespace qc {

/// What an output and its two axes are called in a message.
struct Labels {
  std::string tensor = "output";
  std::string row = "row";
  std::string col = "column";
};

/// An output held against its reference, element by element. There is no score for the whole.
class Comparison {
 public:
  /// Both have the same number of rows and columns, and must outlive this.
  Comparison(const Grid<double>& actual, const Estimates& expected);

  bool passed() const { return wrong_.empty(); }
  /// The greatest error over its bound.
  double worst_ratio() const { return worst_ratio_; }
  /// The median of bound over |value|: how small a relative error the case can see.
  double median_slack() const;
  bool zeros_would_pass() const;

  /// For a comparison that failed: how many elements are wrong and where, the first and the worst.
  std::string describe(const Labels& labels) const;

 private:
  std::string element(Index position, const Labels& labels) const;

  const Grid<double>& actual_;
  const Estimates& expected_;
  double sigmas_;
  /// Row-major positions.
  std::vector<Index> wrong_;
  Index worst_ = 0;
  double worst_ratio_ = 0;
};

}  // namespace qc
