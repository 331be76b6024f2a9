#include "generators/cases/linear/shuffles.hpp"

#include <algorithm>
#include <vector>

namespace qc {
namespace {

/// Views one-byte elements as `sizes`, and reorders those dimensions as torch.permute does.
std::vector<std::byte> permuted(const Tensor& tensor, const Shape& sizes,
                                const std::vector<std::size_t>& order) {
  const Shape strides = row_major_strides(sizes);
  std::vector<std::byte> result(tensor.size());
  const Index run = order.back() == sizes.size() - 1 ? sizes.back() : 1;
  for (Index position = 0; position < std::ssize(result); position += run) {
    Index rest = position;
    Index source = 0;
    for (std::size_t place = order.size(); place-- > 0;) {
      const std::size_t axis = order[place];
      source += rest % sizes[axis] * strides[axis];
      rest /= sizes[axis];
    }
    std::copy_n(tensor.data() + source, run, &result[position]);
  }
  return result;
}

}  // namespace

Tensor shuffled_weights(const Tensor& weights) {
  const Index bytes = weights.shape().back();
  const Shape tiles{weights.size() / bytes / 16, 16, bytes / 16, 16};
  return {weights.dtype(), weights.shape(), permuted(weights, tiles, {0, 2, 1, 3})};
}

Tensor unshuffled_weights(const Tensor& shuffled) {
  const Index bytes = shuffled.shape().back();
  const Shape tiles{shuffled.size() / bytes / 16, bytes / 16, 16, 16};
  return {shuffled.dtype(), shuffled.shape(), permuted(shuffled, tiles, {0, 2, 1, 3})};
}

Shape padded_scales_shape(Index rows, Index groups) {
  return {ceil_div(rows, 256) * 256, ceil_div(groups, 8) * 8};
}

Tensor unshuffled_scales(const Tensor& shuffled, Index rows, Index groups) {
  // The shuffle takes (row tile, 2, 16, group tile, 2, 4) to the order (0, 3, 5, 2, 4, 1).
  const Shape& padded = shuffled.shape();
  const std::vector<std::byte> plain =
      permuted(shuffled, {padded[0] / 32, padded[1] / 8, 4, 16, 2, 2}, {0, 5, 3, 1, 4, 2});
  std::vector<std::byte> result;
  for (Index row = 0; row < rows; ++row) {
    const auto first = plain.begin() + row * padded[1];
    result.insert(result.end(), first, first + groups);
  }
  return {shuffled.dtype(), {rows, groups}, std::move(result)};
}

}  // namespace qc
