#include "builtin/support/tensor.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include <fmt/format.h>

#include "builtin/support/errors.hpp"

namespace builtin {
namespace {

/// Rows may lie gigabytes apart. Then only they and their guard bands travel.
runtime::Parts parts_to_mirror(const qc_tensor& host) {
  const runtime::Parts rows{static_cast<std::size_t>(host.shape[0]),
                            static_cast<std::size_t>(host.strides[0] * element_bytes(host.dtype))};
  const bool apart = rows.count > 1 && rows.stride > rows.bytes_each(host.storage_bytes);
  return apart ? rows : runtime::Parts();
}

/// Matrix by matrix, and in bands of rows that stay in the cache.
template <class T>
void transpose_each(std::span<T> elements, std::int64_t rows, std::int64_t cols) {
  constexpr std::int64_t kBand = 8;
  std::vector<T> source(rows * cols);
  for (std::int64_t base = 0; base < std::ssize(elements); base += rows * cols) {
    T* matrix = &elements[base];
    std::copy_n(matrix, source.size(), source.begin());
    for (std::int64_t first = 0; first < rows; first += kBand) {
      const std::int64_t end = std::min(first + kBand, rows);
      for (std::int64_t col = 0; col < cols; ++col) {
        for (std::int64_t row = first; row < end; ++row)
          matrix[col * rows + row] = source[row * cols + col];
      }
    }
  }
}

}  // namespace

std::int64_t element_bytes(qc_dtype dtype) {
  return (dtype >> 8) / 8;
}

std::int64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>());
}

Shape contiguous_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t i = shape.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * shape[i - 1];
  return strides;
}

std::string to_string(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

HostTensor::HostTensor(qc_dtype element_type, Shape sizes)
    : dtype(element_type),
      shape(std::move(sizes)),
      bytes(element_count(shape) * element_bytes(dtype)) {}

HostTensor part_of(HostTensor tensor, int dimension, std::int64_t index, std::int64_t count) {
  if (tensor.empty()) return {};
  if (count == 1) return tensor;
  refuse_unless(tensor.shape.at(dimension) % count == 0,
                "dimension {} of {} does not split {} ways", dimension, to_string(tensor.shape),
                count);
  Shape shape = tensor.shape;
  shape[dimension] /= count;
  HostTensor part(tensor.dtype, shape);
  const std::int64_t run =
      element_count({shape.begin() + dimension, shape.end()}) * element_bytes(part.dtype);
  for (std::int64_t at = 0; at < std::ssize(part.bytes); at += run) {
    std::memcpy(&part.bytes[at], &tensor.bytes[at * count + index * run], run);
  }
  return part;
}

HostTensor stack(std::vector<HostTensor> tensors) {
  const HostTensor& first = tensors.front();
  HostTensor stacked;
  stacked.bytes.reserve(tensors.size() * first.bytes.size());
  for (HostTensor& tensor : tensors) {
    refuse_unless(tensor.dtype == first.dtype && tensor.shape == first.shape,
                  "tensors of {} and {} cannot be fused", to_string(first.shape),
                  to_string(tensor.shape));
    stacked.bytes.insert(stacked.bytes.end(), tensor.bytes.begin(), tensor.bytes.end());
    runtime::discard_pages(tensor.bytes);
  }
  if (stacked.empty()) return {};
  stacked.dtype = first.dtype;
  stacked.shape = first.shape;
  stacked.shape.insert(stacked.shape.begin(), std::ssize(tensors));
  return stacked;
}

HostTensor concatenate(const std::vector<HostTensor>& matrices) {
  HostTensor joined = matrices.front();
  for (const HostTensor& next : std::span(matrices).subspan(1)) {
    if (next.empty() && joined.empty()) continue;
    refuse_unless(next.dtype == joined.dtype && next.shape.at(1) == joined.shape.at(1),
                  "tensors of {} and {} cannot be fused", to_string(matrices.front().shape),
                  to_string(next.shape));
    joined.shape[0] += next.shape[0];
    joined.bytes.insert(joined.bytes.end(), next.bytes.begin(), next.bytes.end());
  }
  return joined;
}

HostTensor transposed(HostTensor tensor) {
  if (tensor.empty()) return {};
  std::int64_t& rows = tensor.shape.rbegin()[1];
  std::int64_t& cols = tensor.shape.back();
  switch (element_bytes(tensor.dtype)) {
    case 1: transpose_each(tensor.as<std::uint8_t>(), rows, cols); break;
    case 2: transpose_each(tensor.as<std::uint16_t>(), rows, cols); break;
    case 4: transpose_each(tensor.as<std::uint32_t>(), rows, cols); break;
    default: transpose_each(tensor.as<std::uint64_t>(), rows, cols);
  }
  std::swap(rows, cols);
  return tensor;
}

DeviceTensor::DeviceTensor(qc_dtype dtype, const Shape& shape)
    : DeviceTensor(dtype, shape, contiguous_strides(shape)) {}

DeviceTensor::DeviceTensor(qc_dtype dtype, Shape shape, Shape strides)
    : dtype_(dtype), shape_(std::move(shape)), strides_(std::move(strides)) {
  std::int64_t span = 1;
  for (std::size_t axis = 0; axis < shape_.size(); ++axis)
    span += (shape_[axis] - 1) * strides_[axis];
  buffer_ = runtime::DeviceBuffer(element_count(shape_) == 0 ? 0 : span * element_bytes(dtype));
}

DeviceTensor::DeviceTensor(HostTensor host)
    : dtype_(host.dtype), shape_(host.shape), strides_(contiguous_strides(shape_)) {
  if (!host.empty()) buffer_ = runtime::DeviceBuffer::moved_from(host.bytes);
}

DeviceTensor::DeviceTensor(const qc_tensor& host)
    : dtype_(host.dtype),
      shape_(host.shape, host.shape + host.ndim),
      strides_(host.strides, host.strides + host.ndim),
      buffer_(host.storage, host.storage_bytes, parts_to_mirror(host)),
      offset_(static_cast<std::byte*>(host.data) - static_cast<std::byte*>(host.storage)) {}

MatrixView DeviceTensor::matrix() const {
  if (empty()) return {};
  ensure(shape_.size() >= 2 && strides_.back() == 1, "{} is a matrix with contiguous rows",
         to_string(shape_));
  return {data<void>(), dtype_, element_count({shape_.begin(), shape_.end() - 1}), shape_.back(),
          strides_[strides_.size() - 2]};
}

DeviceTensor DeviceTensor::transposed_view() const {
  DeviceTensor view = *this;
  for (Shape* sizes : {&view.shape_, &view.strides_}) std::reverse(sizes->end() - 2, sizes->end());
  return view;
}

HostTensor DeviceTensor::download() const {
  if (empty()) return {};
  HostTensor host(dtype_, shape_);
  ensure(host.bytes.size() == buffer_.size(), "a downloaded tensor is contiguous");
  buffer_.download(host.bytes.data());
  return host;
}

}  // namespace builtin
