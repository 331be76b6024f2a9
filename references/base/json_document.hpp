#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "references/base/grid.hpp"
#include "references/base/input_error.hpp"

namespace qc {

struct JsonNode {
  /// Places in JsonDocument's table of children.
  struct Children {
    std::uint32_t first = 0;
    std::uint32_t count = 0;
  };
  struct List : Children {};
  struct Object : Children {};

  /// Its key, if it is a member of an object.
  std::string_view name;
  /// An unsigned integer is one too large for Index.
  std::variant<std::monostate, bool, Index, std::uint64_t, double, std::string_view, List, Object>
      value;
};

/// What a JsonView looks at. Unlike nlohmann's trees, it both finds a key quickly and remembers
/// the order of keys, and an index of a million tensors fits in a few allocations.
class JsonDocument {
 public:
  /// Throws InputError if the text is not JSON, or is past a limit.
  JsonDocument(std::string_view text, std::filesystem::path file);
  JsonDocument(const JsonDocument&) = delete;
  JsonDocument& operator=(const JsonDocument&) = delete;

  const std::filesystem::path& file() const { return file_; }
  const JsonNode& root() const { return nodes_.front(); }
  /// A list's items, or an object's members sorted by name. Nodes lie in the order of the file.
  std::span<const JsonNode* const> children(const JsonNode& node) const;

 private:
  class Builder;

  std::filesystem::path file_;
  std::string strings_;
  std::vector<JsonNode> nodes_;
  std::vector<const JsonNode*> children_;
};

/// A file's text as strict JSON, if it is not already: Python writes Infinity and NaN, which become
/// null. Empty if nothing needs to change.
std::string respelled_as_json(std::string_view text);

/// A checkpoint's JSON file in an encoding that engines cannot read.
struct EncodingError : InputError {
  EncodingError(const std::filesystem::path& path, const std::string& why)
      : InputError(path, why), file(path), cause(why) {}

  std::filesystem::path file;
  std::string cause;
};

/// Engines open a checkpoint's JSON as UTF-8 and hand it to Python's json, which also refuses a
/// byte-order mark. Throws EncodingError if that would fail.
void require_plain_utf8(const std::filesystem::path& file);

}  // namespace qc
