#include "references/base/tensor.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <numeric>
#include <stdexcept>

#include <fmt/format.h>

#include "references/base/files.hpp"

namespace qc {
namespace {

/// Reads 16-bit elements that lie `stride` apart.
template <float (*kDecode)(std::uint32_t)>
void read_halves(const std::byte* source, Index stride, std::span<double> values) {
  const auto at = [source](Index position) {
    std::uint16_t code = 0;
    std::memcpy(&code, source + position * sizeof code, sizeof code);
    return kDecode(code);
  };
  const Index count = std::ssize(values);
  if (stride == 1) {
#pragma omp simd
    for (Index i = 0; i < count; ++i) values[i] = at(i);
  } else {
    for (Index i = 0; i < count; ++i) values[i] = at(i * stride);
  }
}

}  // namespace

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

struct Tensor::Stack {
  std::vector<Tensor> slices;
  std::once_flag joining;
  std::shared_ptr<const std::byte> joined;
};

Tensor::Tensor(DType dtype, Shape shape, std::vector<std::byte> bytes)
    : dtype_(dtype), shape_(std::move(shape)) {
  if (std::ssize(bytes) != size_in_bytes()) {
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
  return {data(), static_cast<std::size_t>(size_in_bytes())};
}

std::vector<std::span<const std::byte>> Tensor::pieces() const {
  if (!stack_) return {bytes()};
  std::vector<std::span<const std::byte>> all(stack_->slices.size());
  std::ranges::transform(stack_->slices, all.begin(), &Tensor::bytes);
  return all;
}

const std::byte* Tensor::joined() const {
  constexpr Index kMostBytesInMemory = 64 << 20;
  std::call_once(stack_->joining, [&] {
    if (size_in_bytes() > kMostBytesInMemory) {
      // The mapping outlives the file's name, and the system may page it out like a checkpoint.
      const TemporaryDirectory scratch;
      write_file(scratch.path() / "stacked", pieces());
      stack_->joined = map_file(scratch.path() / "stacked").data;
      return;
    }
    std::vector<std::byte> all;
    for (const auto piece : pieces()) all.insert(all.end(), piece.begin(), piece.end());
    stack_->joined = Tensor(dtype_, shape_, std::move(all)).data_;
  });
  return stack_->joined.get();
}

double Tensor::at(Index position) const {
  return load_element(dtype_, data() + position * size_of(dtype_));
}

void Tensor::read(Index first, Index stride, std::span<double> values) const {
  if (dtype_ == DType::kBF16) {
    read_halves<decode_bfloat16>(data() + 2 * first, stride, values);
  } else if (dtype_ == DType::kF16) {
    read_halves<decode_float16>(data() + 2 * first, stride, values);
  } else {
    for (Index i = 0; double& value : values) value = at(first + i++ * stride);
  }
}

Grid<double> Tensor::to_grid() const {
  const Index cols = shape_.empty() ? 1 : shape_.back();
  Grid<double> grid(cols == 0 ? 0 : size() / cols, cols);
  read(0, 1, grid.cells());
  return grid;
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != size()) {
    throw std::logic_error(fmt::format("{} cannot become {}", type_and_shape(), to_string(shape)));
  }
  Tensor result = *this;
  result.shape_ = std::move(shape);
  return result;
}

std::string Tensor::type_and_shape() const {
  return fmt::format("{} {}", name_of(dtype_), to_string(shape_));
}

bool Tensor::operator==(const Tensor& other) const {
  return dtype_ == other.dtype_ && shape_ == other.shape_ &&
         std::ranges::equal(bytes(), other.bytes());
}

Tensor stack(std::span<const Tensor> tensors) {
  Tensor result;
  result.dtype_ = tensors.front().dtype();
  result.shape_ = tensors.front().shape();
  result.shape_.insert(result.shape_.begin(), std::ssize(tensors));
  for (const Tensor& tensor : tensors) {
    if (tensor.size_in_bytes() != tensors.front().size_in_bytes()) {
      throw std::logic_error(
          fmt::format("{} is no slice of {}", tensor.type_and_shape(), result.type_and_shape()));
    }
  }
  result.stack_ = std::make_shared<Tensor::Stack>();
  result.stack_->slices.assign(tensors.begin(), tensors.end());
  return result;
}

}  // namespace qc
