#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "references/formats/grid.hpp"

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

/// A file's bytes as strict JSON, if they are not already: editors on Windows save UTF-16, and
/// Python writes Infinity and NaN, which become null. Empty if nothing needs to change.
std::string respelled_as_json(std::string_view bytes);

}  // namespace qc
