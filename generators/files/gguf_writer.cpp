#include "generators/files/gguf_writer.hpp"

#include <array>
#include <ranges>

#include "references/base/files.hpp"

namespace qc {
namespace {

constexpr std::uint32_t kVersion = 3;
constexpr std::size_t kAlignment = 32;
enum class ValueType : std::uint32_t { kUint32 = 4, kFloat32 = 6, kBool = 7, kString = 8 };

class Header {
 public:
  template <class T>
  Header& number(T value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }
  Header& text(std::string_view value) {
    number<std::uint64_t>(value.size()).bytes_.append(value);
    return *this;
  }
  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(bytes_)); }

  void value(bool flag) { number(ValueType::kBool).number<std::uint8_t>(flag ? 1 : 0); }
  void value(Index integer) { number(ValueType::kUint32).number<std::uint32_t>(integer); }
  void value(double real) { number(ValueType::kFloat32).number<float>(real); }
  void value(const std::string& string) { number(ValueType::kString).text(string); }

 private:
  std::string bytes_ = "GGUF";
};

std::span<const std::byte> padding_after(std::span<const std::byte> part) {
  static constexpr std::array<std::byte, kAlignment> kZeros{};
  return std::span(kZeros).first((kAlignment - part.size() % kAlignment) % kAlignment);
}

}  // namespace

void write_gguf(const std::filesystem::path& path, const GgufMetadata& metadata,
                const std::vector<GgufTensor>& tensors) {
  Header header;
  header.number(kVersion).number<std::uint64_t>(tensors.size());
  header.number<std::uint64_t>(metadata.size());
  for (const auto& [key, value] : metadata) {
    header.text(key);
    std::visit([&](const auto& held) { header.value(held); }, value);
  }
  std::uint64_t offset = 0;
  for (const GgufTensor& tensor : tensors) {
    header.text(tensor.name).number<std::uint32_t>(tensor.shape.size());
    for (const Index size : std::views::reverse(tensor.shape)) header.number(size);
    header.number<std::uint32_t>(tensor.type->number).number(offset);
    offset += tensor.stored.bytes().size() + padding_after(tensor.stored.bytes()).size();
  }

  std::vector parts{header.bytes(), padding_after(header.bytes())};
  for (const GgufTensor& tensor : tensors)
    parts.insert(parts.end(), {tensor.stored.bytes(), padding_after(tensor.stored.bytes())});
  write_file(path, parts);
}

}  // namespace qc
