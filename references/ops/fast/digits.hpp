// Activations as integers, so that their product with integer codes needs no float64: a vector
// holds four times as many 16-bit numbers, and their sums are exact.
//
// The inputs that meet one group of weights are written with three digits of 16 bits, in units of
// 2^-45 of the binade of the largest. So a 16-bit input is exact unless it is 2^35 times smaller
// than that, and the last digit is nearly always 0. What any other input loses is less than 2^-16
// of what zero_point_error.hpp allows for the group.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "references/ops/fast/input_rows.hpp"
#include "references/ops/fast/panel.hpp"

namespace qc {

/// One digit of each of some neighbouring inputs.
struct DigitRow {
  const std::int16_t* digits;
  /// The row of the batch.
  Index row;
  /// What a digit of 1 stands for.
  double unit;
  double sum_of_digits;
};

/// The columns of a stretch that are in one group.
struct DigitRun {
  /// Counted from the start of the stretch.
  Range cols;
  Index group;
  /// Those that are not all 0.
  std::vector<DigitRow> rows;
};

/// Where the groups of a matrix lie.
struct Grouping {
  Index size;
  /// The column of the matrix that meets the first input.
  Index first_col;

  bool operator==(const Grouping&) const = default;
};

class InputDigits {
 public:
  InputDigits(const Batch& x, std::span<const Stretch> stretches, Grouping grouping);

  Grouping grouping() const { return grouping_; }
  /// If not, the digits mean nothing.
  bool are_finite() const { return are_finite_; }
  std::span<const DigitRun> runs_in(Index stretch) const { return runs_[stretch]; }

 private:
  Grouping grouping_;
  bool are_finite_ = true;
  std::unique_ptr<std::int16_t[]> digits_;
  std::vector<std::vector<DigitRun>> runs_;
};

}  // namespace qc
