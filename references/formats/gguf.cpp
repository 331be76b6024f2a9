#include "references/formats/gguf.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <fstream>
#include <utility>

#include <fmt/core.h>

#include "references/base/files.hpp"
#include "references/base/input_error.hpp"
#include "references/base/limits.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMagic = "GGUF";
constexpr Index kDefaultAlignment = 32;
constexpr std::size_t kLongestTensorName = 63;
constexpr std::uint32_t kHighestRank = 4;
/// A key with an empty name and one byte of value; a tensor with no name and no dimension.
constexpr Index kLeastKeyBytes = 13;
constexpr Index kLeastRecordBytes = 24;

constexpr std::uint32_t kStringType = 8;
constexpr std::uint32_t kArrayType = 9;
/// By the file's numbers. The places of strings and arrays hold the type of a length.
constexpr auto kValueTypes = std::to_array<DType>(
    {DType::kU8, DType::kI8, DType::kU16, DType::kI16, DType::kU32, DType::kI32, DType::kF32,
     DType::kBool, DType::kU64, DType::kU64, DType::kU64, DType::kI64, DType::kF64});

/// Reads the header in order, and never past the end of the file.
class Cursor {
 public:
  Cursor(const MappedFile& file, const fs::path& path) : file_(file), path_(path) {}

  Index position() const { return position_; }
  /// Names what is being read, for complaints.
  void enter(std::string place) { place_ = std::move(place); }
  [[noreturn]] void reject(const std::string& complaint) const {
    throw InputError(path_, fmt::format("{} {}", place_, complaint));
  }

  const std::byte* take(Index bytes) {
    if (bytes > remaining()) reject("runs past the end of the file, which is cut short or damaged");
    position_ += bytes;
    if (position_ > limits::kGgufHeaderBytes)
      reject(fmt::format("runs past the limit of {} bytes for a header", limits::kGgufHeaderBytes));
    return file_.data.get() + position_ - bytes;
  }
  template <class T>
  T number() {
    T value;
    std::memcpy(&value, take(sizeof value), sizeof value);
    return value;
  }
  /// A number of things that each take at least `least_bytes` of what remains.
  Index count(std::string_view things, Index least_bytes) {
    const auto claimed = number<std::uint64_t>();
    if (std::cmp_greater(claimed, remaining() / least_bytes)) {
      reject(fmt::format("claims {} {}, more than the file holds; it is cut short or damaged",
                         claimed, things));
    }
    return static_cast<Index>(claimed);
  }
  std::string_view text() {
    const Index length = count("bytes of text", 1);
    return {reinterpret_cast<const char*>(take(length)), static_cast<std::size_t>(length)};
  }

 private:
  Index remaining() const { return static_cast<Index>(file_.size) - position_; }

  const MappedFile& file_;
  const fs::path& path_;
  Index position_ = 0;
  std::string place_ = "the header";
};

/// A damaged name may be long, and hold any bytes.
std::string printable(std::string_view name) {
  std::string shown(name.substr(0, 2 * kLongestTensorName));
  std::ranges::replace_if(shown, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return shown;
}

void read_version(Cursor& cursor) {
  const auto version = cursor.number<std::uint32_t>();
  if (version != 0 && version % 0x10000 == 0)
    cursor.reject("is big-endian, and only little-endian files can be read");
  if (version != 2 && version != 3)
    cursor.reject(fmt::format("has version {}, and only 2 and 3 can be read", version));
}

Index read_entry_count(Cursor& cursor, std::string_view things, Index least_bytes) {
  const Index count = cursor.count(things, least_bytes);
  if (count > limits::kGgufEntries)
    cursor.reject(
        fmt::format("claims {} {}, past the limit of {}", count, things, limits::kGgufEntries));
  return count;
}

std::uint32_t read_value_type(Cursor& cursor) {
  const auto type = cursor.number<std::uint32_t>();
  if (type >= kValueTypes.size()) cursor.reject(fmt::format("has the unknown value type {}", type));
  return type;
}

/// Gives the number of its items.
Index skip_array(Cursor& cursor) {
  const std::uint32_t type = read_value_type(cursor);
  if (type == kArrayType) cursor.reject("is an array of arrays, which ggml does not read");
  const Index width = size_of(kValueTypes[type]);
  const Index items = cursor.count("items", width);
  if (type != kStringType) cursor.take(items * width);
  for (Index item = 0; type == kStringType && item < items; ++item) cursor.text();
  return items;
}

std::variant<GgufValue, Index> read_value(Cursor& cursor) {
  const std::uint32_t type = read_value_type(cursor);
  if (type == kStringType) return GgufValue(std::string(cursor.text()));
  if (type == kArrayType) return skip_array(cursor);
  const DType dtype = kValueTypes[type];
  if (dtype == DType::kI64 || dtype == DType::kU64) return GgufValue(cursor.number<Index>());
  const double value = load_element(dtype, cursor.take(size_of(dtype)));
  if (dtype == DType::kBool) return GgufValue(value != 0);
  return is_float(dtype) ? GgufValue(value) : GgufValue(static_cast<Index>(value));
}

/// All of a tensor's record but the offset, which follows.
GgufTensor read_record(Cursor& cursor) {
  GgufTensor tensor{std::string(cursor.text())};
  cursor.enter("tensor " + printable(tensor.name));
  if (tensor.name.size() > kLongestTensorName)
    cursor.reject(fmt::format("has a name of more than {} bytes", kLongestTensorName));
  const auto rank = cursor.number<std::uint32_t>();
  if (rank > kHighestRank)
    cursor.reject(fmt::format("has {} dimensions, and {} is the most", rank, kHighestRank));

  std::uint64_t values = 1;
  for (std::uint32_t dimension = 0; dimension < rank; ++dimension) {
    const auto size = cursor.number<std::uint64_t>();
    if (size > limits::kTensorValues / values) cursor.reject("claims more than 2^48 values");
    values *= std::max<std::uint64_t>(size, 1);
    tensor.shape.insert(tensor.shape.begin(), static_cast<Index>(size));
  }
  if (rank == 0) tensor.shape = {1};

  const auto types = block_types();
  const auto type = std::ranges::find(types, cursor.number<std::uint32_t>(), &BlockType::number);
  if (type == types.end()) return tensor;
  tensor.type = &*type;
  if (tensor.shape.back() % type->values != 0) {
    cursor.reject(fmt::format("has rows of {}, which are not whole {} blocks of {}",
                              tensor.shape.back(), type->id, type->values));
  }
  return tensor;
}

bool starts_as_gguf(const fs::path& file) {
  std::string start(kMagic.size(), '\0');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  return start == kMagic;
}

/// A file's name without its number as a part: "model-of-00003.gguf" for each of three.
std::string model_of(std::string name) {
  constexpr std::size_t kDigits = 5;
  const std::size_t of = name.rfind("-of-");
  if (of != std::string::npos && of > kDigits && name[of - kDigits - 1] == '-')
    name.erase(of - kDigits - 1, kDigits + 1);
  return name;
}

}  // namespace

SharedBlocks GgufTensor::rows(Range range) const {
  const Index width = stored.shape().at(1);
  const auto owner = std::make_shared<Tensor>(stored);
  const std::shared_ptr<const std::byte> first(owner, owner->data() + range.first * width);
  return decode_blocks(*type, {DType::kU8, {range.count, width}, first});
}

GgufFile::GgufFile(const fs::path& path) : path_(path) {
  const MappedFile file = map_file(path);
  if (!file.text().starts_with(kMagic))
    throw InputError(path, "does not start as a GGUF file does");
  Cursor cursor(file, path);
  cursor.take(kMagic.size());
  read_version(cursor);
  const Index tensor_count = read_entry_count(cursor, "tensors", kLeastRecordBytes);
  const Index key_count = read_entry_count(cursor, "keys", kLeastKeyBytes);

  for (Index index = 0; index < key_count; ++index) {
    cursor.enter(fmt::format("key number {}", index));
    const std::string_view key = cursor.text();
    if (key.empty()) cursor.reject("has no name");
    cursor.enter("key " + printable(key));
    if (!metadata_.emplace(key, read_value(cursor)).second) cursor.reject("appears twice");
  }
  const Index alignment = metadata_.contains("general.alignment")
                              ? integer("general.alignment").value_or(0)
                              : kDefaultAlignment;
  if (!std::in_range<std::uint32_t>(alignment) ||
      !std::has_single_bit(static_cast<std::uint32_t>(alignment))) {
    throw InputError(path, "key general.alignment is not a power of two of 32 bits");
  }

  std::vector<std::uint64_t> offsets;
  for (Index index = 0; index < tensor_count; ++index) {
    cursor.enter(fmt::format("tensor number {}", index));
    tensors_.push_back(read_record(cursor));
    offsets.push_back(cursor.number<std::uint64_t>());
    if (!positions_.emplace(tensors_.back().name, index).second) cursor.reject("appears twice");
  }

  const auto padded = [&](Index bytes) { return ceil_div(bytes, alignment) * alignment; };
  const Index start = padded(cursor.position());
  const Index available = static_cast<Index>(file.size) - start;
  // Unknown after a tensor whose type, and so whose size, is unknown.
  std::optional<std::uint64_t> expected = 0;
  for (std::size_t index = 0; GgufTensor& tensor : tensors_) {
    const std::uint64_t offset = offsets[index++];
    if (expected.value_or(offset) != offset) {
      reject(tensor.name, fmt::format("is at offset {}, and should follow the one before it at {}",
                                      offset, *expected));
    }
    const Shape stored{element_count({tensor.shape.begin(), tensor.shape.end() - 1}),
                       tensor.type ? tensor.type->row_bytes(tensor.shape.back()) : 0};
    const Index bytes = element_count(stored);
    if (std::cmp_greater(offset, available - bytes))
      reject(tensor.name, "runs past the end of the file, which is cut short or damaged");
    tensor.position = start + static_cast<Index>(offset);
    tensor.stored = {
        DType::kU8, stored,
        std::shared_ptr<const std::byte>(file.data, file.data.get() + tensor.position)};
    expected = tensor.type ? std::optional(offset + padded(bytes)) : std::nullopt;
  }
}

const GgufTensor* GgufFile::find(std::string_view name) const {
  const auto found = positions_.find(name);
  return found == positions_.end() ? nullptr : &tensors_[found->second];
}

const GgufTensor& GgufFile::tensor(std::string_view name) const {
  const GgufTensor* found = find(name);
  if (found == nullptr) reject(name, "is missing");
  return *found;
}

std::optional<Index> GgufFile::integer(std::string_view key) const {
  const Index* value = std::get_if<Index>(value_of(key));
  return value ? std::optional(*value) : std::nullopt;
}

std::optional<std::string> GgufFile::text(std::string_view key) const {
  const std::string* value = std::get_if<std::string>(value_of(key));
  return value ? std::optional(*value) : std::nullopt;
}

std::optional<Index> GgufFile::array_size(std::string_view key) const {
  const auto found = metadata_.find(key);
  const Index* size = found == metadata_.end() ? nullptr : std::get_if<Index>(&found->second);
  return size ? std::optional(*size) : std::nullopt;
}

std::optional<Index> GgufFile::model_integer(std::string_view key) const {
  return integer(fmt::format("{}.{}", text("general.architecture").value_or(""), key));
}

void GgufFile::reject(std::string_view name, const std::string& complaint) const {
  throw InputError(path_, fmt::format("tensor {} {}", printable(name), complaint));
}

const GgufValue* GgufFile::value_of(std::string_view key) const {
  const auto found = metadata_.find(key);
  return found == metadata_.end() ? nullptr : std::get_if<GgufValue>(&found->second);
}

std::optional<fs::path> gguf_file_at(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) {
    const bool is_gguf =
        path.extension() == ".gguf" || (fs::is_regular_file(path, error) && starts_as_gguf(path));
    return is_gguf ? std::optional(path) : std::nullopt;
  }
  const bool has_config =
      fs::exists(path / "config.json", error) || fs::exists(path / "params.json", error);
  std::vector<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(path, error)) {
    const std::string name = file.filename();
    if (has_config && name.find(".safetensors") != std::string::npos) return std::nullopt;
    // macOS leaves a "._NAME" beside each file that it copies.
    if (file.extension() == ".gguf" && !name.starts_with('.')) files.push_back(file);
  }
  // A vision tower and an importance matrix are published beside the model, in files of their own.
  const auto is_beside = [](const fs::path& file) {
    const std::string name = file.filename();
    return name.find("mmproj") != std::string::npos || name.starts_with("imatrix");
  };
  if (!std::ranges::all_of(files, is_beside)) std::erase_if(files, is_beside);
  if (files.empty()) return std::nullopt;
  std::ranges::sort(files);
  if (std::ranges::any_of(files, [&](const fs::path& file) {
        return model_of(file.filename()) != model_of(files.front().filename());
      }))
    throw InputError(path, "holds several GGUF models; name a file of one");
  return files.front();
}

}  // namespace qc
