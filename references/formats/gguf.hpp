#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "references/formats/layouts/ggml_blocks.hpp"

namespace qc {

struct GgufTensor {
  std::string name;
  /// Null for a type newer than this release. There are then no bytes.
  const BlockType* type = nullptr;
  /// In values, outermost first: the reverse of the file's order. Stacked experts are [E, N, K].
  Shape shape;
  /// uint8 [all rows, bytes of a row]
  Tensor stored;
  /// Of those bytes in the file.
  Index position = 0;

  bool decodable() const { return type != nullptr && type->decode != nullptr; }
  /// Some rows, counted over all outer dimensions, of a decodable tensor.
  SharedBlocks rows(Range range) const;
};

/// A metadata value that is not an array.
using GgufValue = std::variant<bool, Index, double, std::string>;

/// A little-endian GGUF file of version 2 or 3. It is mapped, and only the header is read. What
/// ggml's reader refuses is an InputError here too.
class GgufFile {
 public:
  explicit GgufFile(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  /// In the file's order.
  const std::vector<GgufTensor>& tensors() const { return tensors_; }
  /// Null if there is none of that name.
  const GgufTensor* find(std::string_view name) const;
  const GgufTensor& tensor(std::string_view name) const;

  /// Nothing if the key is absent, or holds another type.
  std::optional<Index> integer(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;
  /// The number of items, if the key holds an array.
  std::optional<Index> array_size(std::string_view key) const;
  /// A key of the model's architecture: "expert_count" may be "llama.expert_count".
  std::optional<Index> model_integer(std::string_view key) const;

  /// Throws InputError: "FILE: tensor NAME COMPLAINT".
  [[noreturn]] void reject(std::string_view name, const std::string& complaint) const;

 private:
  const GgufValue* value_of(std::string_view key) const;

  std::filesystem::path path_;
  /// Of an array, only the number of items is kept.
  std::map<std::string, std::variant<GgufValue, Index>, std::less<>> metadata_;
  std::vector<GgufTensor> tensors_;
  std::map<std::string, std::size_t, std::less<>> positions_;
};

/// The GGUF file that a user means by `path`: a file named *.gguf or that starts as one does, or
/// the model of a folder that has no safetensors weights. Of a split model it is the first part
/// that is there. Throws InputError if the folder has several models.
std::optional<std::filesystem::path> gguf_file_at(const std::filesystem::path& path);

}  // namespace qc
