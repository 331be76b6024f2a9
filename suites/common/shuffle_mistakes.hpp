// Weights and scales that are stored in one order, and read in the other.
#pragma once

#include <functional>
#include <vector>

#include "generators/weights/quantized_matrix.hpp"
#include "suites/harness/check/failure.hpp"

namespace qc {

struct ShuffleMistake {
  Cause cause;
  /// Takes all the rows that are shuffled together. One that cannot be shuffled is left as it is.
  std::function<void(QuantizedMatrix&)> misread;
};

std::vector<ShuffleMistake> shuffle_mistakes();

}  // namespace qc
