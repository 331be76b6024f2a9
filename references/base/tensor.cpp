#include "references/base/tensor.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include <fmt/format.h>

#include "references/base/files.hpp"

namespace qc {

Index element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies<>());
}

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), Index{1},
                      std::multiplies<>());
  return strides;
}

std::string to_string(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

Tensor::Tensor(DType dtype, Shape shape, std::vector<std::byte> bytes)
    : dtype_(dtype), shape_(std::move(shape)) {
  if (std::ssize(bytes) != size() * size_of(dtype)) {
    throw std::logic_error(fmt::format("{} bytes are not {}", bytes.size(), type_and_shape()));
  }
  const auto owner = std::make_shared<std::vector<std::byte>>(std::move(bytes));
  data_ = {owner, owner->data()};
}

Tensor::Tensor(DType dtype, Shape shape, std::shared_ptr<const std::byte> data)
    : dtype_(dtype), shape_(std::move(shape)), data_(std::move(data)) {}

Tensor Tensor::generate(DType dtype, Shape shape, const std::function<double(Index)>& value_at) {
  const Index count = element_count(shape);
  const Index width = size_of(dtype);
  std::vector<std::byte> bytes(count * width);
  for (Index i = 0; i < count; ++i) store_element(dtype, value_at(i), &bytes[i * width]);
  return {dtype, std::move(shape), std::move(bytes)};
}

std::span<const std::byte> Tensor::bytes() const {
  return {data_.get(), static_cast<std::size_t>(size() * size_of(dtype_))};
}

double Tensor::at(Index position) const {
  return load_element(dtype_, data_.get() + position * size_of(dtype_));
}

Grid<double> Tensor::to_grid() const {
  const Index cols = shape_.empty() ? 1 : shape_.back();
  Grid<double> grid(cols == 0 ? 0 : size() / cols, cols);
  for (Index i = 0; double& cell : grid.cells()) cell = at(i++);
  return grid;
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != size()) {
    throw std::logic_error(fmt::format("{} cannot become {}", type_and_shape(), to_string(shape)));
  }
  return {dtype_, std::move(shape), data_};
}

std::string Tensor::type_and_shape() const {
  return fmt::format("{} {}", name_of(dtype_), to_string(shape_));
}

bool Tensor::operator==(const Tensor& other) const {
  return dtype_ == other.dtype_ && shape_ == other.shape_ &&
         std::ranges::equal(bytes(), other.bytes());
}

Tensor stack(std::span<const Tensor> tensors) {
  constexpr Index kMostBytesInMemory = 64 << 20;
  const DType dtype = tensors.front().dtype();
  Shape shape = tensors.front().shape();
  shape.insert(shape.begin(), std::ssize(tensors));
  std::vector<std::span<const std::byte>> parts(tensors.size());
  std::ranges::transform(tensors, parts.begin(), &Tensor::bytes);
  if (element_count(shape) * size_of(dtype) > kMostBytesInMemory) {
    // The mapping outlives the file's name, and the system may page it out like a checkpoint.
    const TemporaryDirectory scratch;
    write_file(scratch.path() / "stacked", parts);
    return {dtype, std::move(shape), map_file(scratch.path() / "stacked").data};
  }
  std::vector<std::byte> bytes;
  for (const auto part : parts) bytes.insert(bytes.end(), part.begin(), part.end());
  return {dtype, std::move(shape), std::move(bytes)};
}

}  // namespace qc
