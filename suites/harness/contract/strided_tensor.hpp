#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "references/base/tensor.hpp"

namespace qc {

/// Where a tensor's elements lie in a block of memory.
struct StridedLayout {
  DType dtype;
  Shape shape;
  /// In elements, and not negative.
  Shape strides;

  /// From the first element to the end of the last.
  Index span_bytes() const;
  /// `memory` starts at the first element.
  Tensor gather(std::span<const std::byte> memory) const;
  void scatter(const Tensor& values, std::span<std::byte> memory) const;
};

/// A tensor as an implementation laid it out.
struct StridedTensor {
  StridedLayout layout;
  std::vector<std::byte> memory;

  /// The elements as its strides give them.
  Tensor values() const { return layout.gather(memory); }
};

/// "[2, 5]" for a row-major position.
std::string coordinates_of(Index position, const Shape& shape);

}  // namespace qc
