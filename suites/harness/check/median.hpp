#pragma once

#include <algorithm>
#include <vector>

namespace qc {

/// The upper of two in the middle, and 0 if there are none.
inline double median_of(std::vector<double> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace qc
