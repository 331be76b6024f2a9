#include "references/formats/safetensors.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include <fmt/format.h>

#include "references/base/files.hpp"
#include "references/base/input_error.hpp"
#include "references/base/json.hpp"
#include "references/base/limits.hpp"

namespace qc {
namespace {

using HeaderLength = std::uint64_t;
constexpr std::size_t kAlignment = 8;

Index bits_per_element(const JsonView& type, std::optional<DType> dtype) {
  if (dtype) return 8 * size_of(*dtype);
  constexpr auto kUnreadTypes = std::to_array<std::pair<std::string_view, Index>>(
      {{"F4", 4}, {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"F8_E5M2FNUZ", 8}, {"C64", 64}});
  for (const auto& [name, bits] : kUnreadTypes) {
    if (name == type.text()) return bits;
  }
  type.reject(fmt::format("is {:.40}, which is not a safetensors type", type.text()));
}

Shape shape_of(const JsonView& listed) {
  if (!listed.present()) listed.reject("is missing");
  if (listed.size() > limits::kRank) {
    listed.reject(fmt::format("has rank {}, past the limit of {}", listed.size(), limits::kRank));
  }
  Shape shape = listed.integers();
  Index values = 1;
  for (const Index extent : shape) {
    if (extent < 0) listed.reject("has a negative size");
    // A zero must not hide an overflow among the other sizes, which are multiplied elsewhere.
    if (extent > limits::kTensorValues / values) listed.reject("claims more than 2^48 values");
    values *= std::max<Index>(extent, 1);
  }
  return shape;
}

/// `data` is the part of the file after the header.
TensorHeader describe(const JsonView& entry, Range data) {
  const JsonView type = entry["dtype"];
  TensorHeader tensor{dtype_in_safetensors(type.text())};
  const Index element_bits = bits_per_element(type, tensor.dtype);
  tensor.shape = shape_of(entry["shape"]);

  const JsonView offsets = entry["data_offsets"];
  const std::vector<Index> bounds = offsets.size() == 2 ? offsets.integers() : std::vector<Index>();
  if (bounds.empty() || bounds[0] < 0 || bounds[1] < bounds[0]) {
    offsets.reject("must be [begin, end], in that order");
  }
  const Index span = bounds[1] - bounds[0];
  if (const Index needed = element_count(tensor.shape) * element_bits / 8; span != needed) {
    offsets.reject(fmt::format("span {} bytes, but the shape needs {}", span, needed));
  }
  if (bounds[1] > (data.count > 0 ? data.count : std::numeric_limits<Index>::max() - data.first)) {
    offsets.reject(
        fmt::format("end at byte {}, but there are {} bytes of data: the file is truncated",
                    bounds[1], data.count));
  }
  tensor.bytes = {data.first + bounds[0], span};
  return tensor;
}

void reject_overlaps(const SafetensorsHeader& header, const std::filesystem::path& path) {
  std::vector<const std::pair<std::string, TensorHeader>*> order;
  for (const auto& entry : header.tensors) {
    if (entry.second.bytes.count > 0) order.push_back(&entry);
  }
  std::ranges::sort(order, {},
                    [](const auto* entry) { return std::pair(entry->second.bytes.first, entry); });
  for (std::size_t i = 1; i < order.size(); ++i) {
    if (order[i]->second.bytes.first < order[i - 1]->second.bytes.end()) {
      throw InputError(path, fmt::format("{}.data_offsets overlap those of {}", order[i]->first,
                                         order[i - 1]->first));
    }
  }
}

}  // namespace

SafetensorsHeader read_safetensors_header(const std::filesystem::path& path) {
  const InputFile file(path);
  constexpr Index kPrefix = sizeof(HeaderLength);
  if (file.size() < kPrefix) throw InputError(path, "is truncated before its header");
  HeaderLength claimed = 0;
  std::memcpy(&claimed, file.read({0, kPrefix}).data(), kPrefix);
  if (std::cmp_greater(claimed, file.size() - kPrefix)) {
    throw InputError(path, fmt::format("is truncated, or not safetensors: it has {} bytes, but its "
                                       "header claims {}",
                                       file.size(), claimed));
  }
  const Range text{kPrefix, static_cast<Index>(claimed)};
  if (text.count > limits::kHeaderBytes) {
    throw InputError(path, fmt::format("has a header of {} bytes, past the limit of {}", text.count,
                                       limits::kHeaderBytes));
  }
  const Range data{text.end(), file.size() - text.end()};

  constexpr std::string_view kMetadata = "__metadata__";
  const auto convert = [&](std::string_view name, const JsonView& entry) {
    if (std::ssize(name) > limits::kTensorNameBytes) {
      throw InputError(path, fmt::format("has a tensor name of {} bytes, past the limit of {}",
                                         name.size(), limits::kTensorNameBytes));
    }
    return name == kMetadata ? TensorHeader() : describe(entry, data);
  };
  SafetensorsHeader header{JsonView::table<TensorHeader>(file.read(text), path, "", convert)};
  std::erase_if(header.tensors, [&](const auto& named) { return named.first == kMetadata; });
  for (const auto& [name, tensor] : header.tensors)
    header.data_absent |= tensor.bytes.end() > file.size();
  reject_overlaps(header, path);
  return header;
}

TensorMap read_safetensors(const std::filesystem::path& path) {
  return read_safetensors(path, read_safetensors_header(path));
}

TensorMap read_safetensors(const std::filesystem::path& path, SafetensorsHeader header) {
  if (header.data_absent) throw InputError(path, "is truncated: it has a header, and no data");
  const MappedFile file = map_file(path);
  TensorMap tensors;
  for (auto& [name, tensor] : header.tensors) {
    if (std::cmp_greater(tensor.bytes.end(), file.size))
      throw InputError(path, "was cut short while it was read");
    if (!tensor.dtype) continue;
    std::shared_ptr<const std::byte> data(file.data, file.data.get() + tensor.bytes.first);
    tensors.emplace_hint(tensors.end(), std::move(name),
                         Tensor(*tensor.dtype, std::move(tensor.shape), std::move(data)));
  }
  return tensors;
}

void write_safetensors(const std::filesystem::path& path, const TensorMap& tensors) {
  // Widest elements first: the format allows no padding, and this keeps every tensor aligned.
  std::vector<const TensorMap::value_type*> order;
  for (const auto& entry : tensors) order.push_back(&entry);
  std::ranges::sort(order, {}, [](const auto* entry) {
    return std::pair(-size_of(entry->second.dtype()), std::string_view(entry->first));
  });

  // As text, since the time to add a member to a Json grows with their number.
  std::string text = R"({"__metadata__":{"format":"pt"})";
  std::vector<std::span<const std::byte>> parts(2);
  Index offset = 0;
  for (const auto* entry : order) {
    const Tensor& tensor = entry->second;
    const Index end = offset + tensor.size_in_bytes();
    text += fmt::format(R"(,{}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                        compact(entry->first), safetensors_name_of(tensor.dtype()),
                        fmt::join(tensor.shape(), ","), offset, end);
    for (const auto piece : tensor.pieces()) parts.push_back(piece);
    offset = end;
  }
  text += '}';
  text.append((kAlignment - text.size() % kAlignment) % kAlignment, ' ');
  const HeaderLength length = text.size();
  parts[0] = std::as_bytes(std::span(&length, 1));
  parts[1] = std::as_bytes(std::span(text));
  write_file(path, parts);
}

}  // namespace qc
