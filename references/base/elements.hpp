// Reading many elements of a tensor, without a call for each.
#pragma once

#include <span>

#include "references/base/tensor.hpp"

namespace qc {

/// Fills `values` with the elements from row-major position `first` on, `stride` apart.
void read_floats(const Tensor& tensor, Index first, Index stride, std::span<double> values);

}  // namespace qc
