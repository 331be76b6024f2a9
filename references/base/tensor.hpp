#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "references/base/dtype.hpp"
#include "references/base/grid.hpp"

namespace qc {

using Shape = std::vector<Index>;

Index element_count(const Shape& shape);
/// In elements, with the last dimension contiguous.
Shape row_major_strides(const Shape& shape);
/// "[2, 3]"
std::string to_string(const Shape& shape);

/// An immutable row-major array. Copies share the bytes, which may lie in a mapped file, or in the
/// tensors that it was stacked from.
class Tensor {
 public:
  Tensor() = default;
  Tensor(DType dtype, Shape shape, std::vector<std::byte> bytes);
  Tensor(DType dtype, Shape shape, std::shared_ptr<const std::byte> data);

  /// Element i, in row-major order, is `value_at(i)` rounded to `dtype`.
  static Tensor generate(DType dtype, Shape shape, const std::function<double(Index)>& value_at);

  template <class T>
  static Tensor from_grid(DType dtype, const Grid<T>& grid) {
    return generate(dtype, {grid.rows(), grid.cols()},
                    [&](Index i) { return static_cast<double>(grid.cells()[i]); });
  }

  /// Takes the bytes of `elements` as they are.
  template <class T>
  static Tensor from_bits(DType dtype, Shape shape, std::span<const T> elements) {
    const auto bytes = std::as_bytes(elements);
    return {dtype, std::move(shape), std::vector<std::byte>(bytes.begin(), bytes.end())};
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  Index size() const { return element_count(shape_); }
  /// The first call of either copies a stack's tensors side by side.
  const std::byte* data() const { return stack_ ? joined() : data_.get(); }
  std::span<const std::byte> bytes() const;
  /// The same bytes, in as many runs as they lie in. Nothing is copied.
  std::vector<std::span<const std::byte>> pieces() const;
  Index size_in_bytes() const { return size() * size_of(dtype_); }

  /// The element at a row-major position.
  double at(Index position) const;
  /// Fills `values` with the elements from a row-major position on, `stride` apart.
  void read(Index first, Index stride, std::span<double> values) const;
  /// The values, with all dimensions but the last folded into rows.
  Grid<double> to_grid() const;
  Tensor reshaped(Shape shape) const;
  /// "float16 [2, 3]"
  std::string type_and_shape() const;

  /// Same type, shape and bytes.
  bool operator==(const Tensor& other) const;

 private:
  struct Stack;
  friend Tensor stack(std::span<const Tensor> tensors);
  const std::byte* joined() const;

  DType dtype_ = DType::kU8;
  Shape shape_{0};
  /// One of these two holds the bytes.
  std::shared_ptr<const std::byte> data_;
  std::shared_ptr<Stack> stack_;
};

using TensorMap = std::map<std::string, Tensor, std::less<>>;

/// Joins tensors of one type and shape along a new first dimension. It shares their bytes, so a
/// layer's experts can be written or sent as one tensor without a second copy.
Tensor stack(std::span<const Tensor> tensors);

}  // namespace qc
