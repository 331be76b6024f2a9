#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <quantcheck/plugin.h>

#include "builtin/support/matrix_view.hpp"
#include "runtime/device_buffer.hpp"

namespace builtin {

using Shape = std::vector<std::int64_t>;

std::int64_t element_bytes(qc_dtype dtype);
std::int64_t element_count(const Shape& shape);
Shape contiguous_strides(const Shape& shape);
std::string to_string(const Shape& shape);

/// A contiguous tensor in host memory.
struct HostTensor {
  HostTensor() = default;
  /// Zero-filled.
  HostTensor(qc_dtype element_type, Shape sizes);

  bool empty() const { return bytes.empty(); }
  template <class T>
  std::span<T> as() {
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  template <class T>
  std::span<const T> as() const {
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  qc_dtype dtype = QC_UINT8;
  Shape shape;
  std::vector<std::byte> bytes;
};

/// Part `index` of `count` equal parts along a dimension. Refuses if they cannot be equal.
HostTensor part_of(HostTensor tensor, int dimension, std::int64_t index, std::int64_t count);
/// Joins tensors along a new first dimension. Refuses if they differ in type or shape.
HostTensor stack(std::vector<HostTensor> tensors);
/// Joins matrices along their first dimension. Refuses if they differ in type or width.
HostTensor concatenate(const std::vector<HostTensor>& matrices);
/// Swaps the last two dimensions.
HostTensor transposed(HostTensor tensor);

/// A tensor in device memory, with strides. Copies share the memory.
class DeviceTensor {
 public:
  DeviceTensor() = default;
  /// Contiguous and poisoned.
  DeviceTensor(qc_dtype dtype, const Shape& shape);
  /// Poisoned, from its first element to its last.
  DeviceTensor(qc_dtype dtype, Shape shape, Shape strides);
  /// An empty host tensor gives an empty one, whose data() is null.
  explicit DeviceTensor(HostTensor host);
  /// Mirrors the tensor's storage, guard bands included. It has at least one dimension.
  explicit DeviceTensor(const qc_tensor& host);

  bool empty() const { return buffer_.data() == nullptr; }
  qc_dtype dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  std::int64_t size(int dimension) const { return shape_.at(dimension); }
  const Shape& strides() const { return strides_; }
  const runtime::DeviceBuffer& storage() const { return buffer_; }

  template <class T>
  T* data() const {
    return empty() ? nullptr : reinterpret_cast<T*>(buffer_.data() + offset_);
  }
  /// Leading dimensions are folded into rows.
  MatrixView matrix() const;
  /// The same memory, with the last two dimensions swapped.
  DeviceTensor transposed_view() const;
  /// For a contiguous tensor.
  HostTensor download() const;

 private:
  qc_dtype dtype_ = QC_UINT8;
  Shape shape_;
  Shape strides_;
  runtime::DeviceBuffer buffer_;
  std::ptrdiff_t offset_ = 0;
};

}  // namespace builtin
