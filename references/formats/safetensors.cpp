#include "references/formats/safetensors.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include <fmt/core.h>

#include "references/formats/files.hpp"
#include "references/formats/input_error.hpp"
#include "references/formats/json.hpp"
#include "references/formats/json_value.hpp"

namespace qc {
namespace {

using HeaderLength = std::uint64_t;
constexpr std::size_t kAlignment = 8;

Index byte_count(DType dtype, const JsonView& shape) {
  Index bytes = size_of(dtype);
  for (const JsonView& extent : shape.items()) {
    const Index size = extent.integer_in(0, std::numeric_limits<Index>::max());
    if (__builtin_mul_overflow(bytes, size, &bytes)) shape.reject("overflows 64 bits");
  }
  return bytes;
}

/// Where a tensor's bytes lie in the data that follows the header.
Range extent_of(const JsonView& entry, DType dtype, Index data_size) {
  const JsonView offsets = entry["data_offsets"];
  const std::vector<Index> bounds = offsets.integers();
  if (bounds.size() != 2 || bounds[0] < 0 || bounds[1] < bounds[0]) {
    offsets.reject("must be [begin, end], in that order");
  }
  if (bounds[1] > data_size) {
    offsets.reject(
        fmt::format("end at byte {}, but there are {} bytes of data: the file is truncated",
                    bounds[1], data_size));
  }
  const Range extent{bounds[0], bounds[1] - bounds[0]};
  if (const Index needed = byte_count(dtype, entry["shape"]); extent.count != needed) {
    offsets.reject(fmt::format("span {} bytes, but the shape needs {}", extent.count, needed));
  }
  return extent;
}

void reject_overlaps(std::vector<std::pair<Range, JsonView>> extents) {
  std::erase_if(extents, [](const auto& extent) { return extent.first.count == 0; });
  std::ranges::sort(extents, {}, [](const auto& extent) { return extent.first.first; });
  for (std::size_t i = 1; i < extents.size(); ++i) {
    if (extents[i].first.first < extents[i - 1].first.end()) {
      extents[i].second.reject("overlaps " + extents[i - 1].second.key());
    }
  }
}

}  // namespace

TensorMap read_safetensors(const std::filesystem::path& path) {
  const MappedFile file = map_file(path);
  HeaderLength length = 0;
  if (file.size < sizeof length) throw InputError(path, "is truncated before its header");
  std::memcpy(&length, file.data.get(), sizeof length);
  if (length > file.size - sizeof length) {
    throw InputError(path, fmt::format("is truncated, or not safetensors: it has {} bytes, but its "
                                       "header claims {}",
                                       file.size, length));
  }
  const JsonView header = JsonView::parse(file.text().substr(sizeof length, length), path);
  const std::byte* data = file.data.get() + sizeof length + length;
  const auto data_size = static_cast<Index>(file.size - sizeof length - length);

  TensorMap tensors;
  std::vector<std::pair<Range, JsonView>> extents;
  for (const auto& [name, entry] : header.members()) {
    if (name == "__metadata__") continue;
    const std::string type = entry["dtype"].text();
    const std::optional<DType> dtype = dtype_in_safetensors(type);
    if (!dtype) entry["dtype"].reject("is " + type + ", which is not supported");
    const Range extent = extent_of(entry, *dtype, data_size);
    extents.emplace_back(extent, entry);
    tensors.emplace(name, Tensor(*dtype, entry["shape"].integers(),
                                 std::shared_ptr<const std::byte>(file.data, data + extent.first)));
  }
  reject_overlaps(std::move(extents));
  return tensors;
}

void write_safetensors(const std::filesystem::path& path, const TensorMap& tensors) {
  // Widest elements first: the format allows no padding, and this keeps every tensor aligned.
  std::vector<const TensorMap::value_type*> order;
  for (const auto& entry : tensors) order.push_back(&entry);
  std::ranges::stable_sort(order, std::greater<>(),
                           [](const auto* entry) { return size_of(entry->second.dtype()); });

  JsonValue header = JsonValue::object({{"__metadata__", JsonValue::object({{"format", "pt"}})}});
  std::vector<std::span<const std::byte>> parts(2);
  Index offset = 0;
  for (const auto* entry : order) {
    const Tensor& tensor = entry->second;
    const Index end = offset + std::ssize(tensor.bytes());
    header.set(entry->first, JsonValue::object({{"dtype", safetensors_name_of(tensor.dtype())},
                                                {"shape", JsonValue::list_of(tensor.shape())},
                                                {"data_offsets", JsonValue::list({offset, end})}}));
    parts.push_back(tensor.bytes());
    offset = end;
  }
  std::string text = header.compact();
  text.append((kAlignment - text.size() % kAlignment) % kAlignment, ' ');
  const HeaderLength length = text.size();
  parts[0] = std::as_bytes(std::span(&length, 1));
  parts[1] = std::as_bytes(std::span(text));
  write_file(path, parts);
}

}  // namespace qc
