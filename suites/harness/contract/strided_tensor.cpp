#include "suites/harness/contract/strided_tensor.hpp"

#include <cstring>
#include <utility>

namespace qc {
namespace {

/// Calls visit(packed offset, strided offset, bytes) for each run of neighbouring elements.
template <class Visit>
void for_each_run(const StridedLayout& layout, const Visit& visit) {
  std::size_t outer = layout.shape.size();
  Index run = 1;
  for (; outer > 0 && layout.strides[outer - 1] == run; --outer) run *= layout.shape[outer - 1];

  const Index width = size_of(layout.dtype);
  const Index count = element_count(layout.shape);
  Shape coordinates(outer);
  for (Index position = 0, offset = 0; position < count; position += run) {
    visit(position * width, offset * width, run * width);
    for (std::size_t axis = outer; axis-- > 0;) {
      offset += layout.strides[axis];
      if (++coordinates[axis] < layout.shape[axis]) break;
      offset -= std::exchange(coordinates[axis], 0) * layout.strides[axis];
    }
  }
}

}  // namespace

Index StridedLayout::span_bytes() const {
  if (element_count(shape) == 0) return 0;
  Index last = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) last += (shape[axis] - 1) * strides[axis];
  return (last + 1) * size_of(dtype);
}

Tensor StridedLayout::gather(std::span<const std::byte> memory) const {
  std::vector<std::byte> bytes(element_count(shape) * size_of(dtype));
  for_each_run(*this, [&](Index packed, Index strided, Index count) {
    std::memcpy(&bytes[packed], &memory[strided], count);
  });
  return {dtype, shape, std::move(bytes)};
}

void StridedLayout::scatter(const Tensor& values, std::span<std::byte> memory) const {
  for_each_run(*this, [&](Index packed, Index strided, Index count) {
    std::memcpy(&memory[strided], values.data() + packed, count);
  });
}

std::string coordinates_of(Index position, const Shape& shape) {
  Shape coordinates(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    coordinates[axis] = position % shape[axis];
  }
  return to_string(coordinates);
}

}  // namespace qc
