#pragma once

namespace qc {

/// The numbers from `low` to `high`, both included.
struct Interval {
  double low = 0;
  double high = 0;

  double middle() const { return (low + high) / 2; }
  double radius() const { return (high - low) / 2; }
};

}  // namespace qc
