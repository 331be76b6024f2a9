#pragma once

#include <concepts>
#include <initializer_list>
#include <memory>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>

#include <nlohmann/json_fwd.hpp>

#include "references/base/grid.hpp"

namespace qc {

/// JSON that we write. Members keep their order. With JsonView, it spares every other file the
/// five seconds that nlohmann/json takes to compile.
class JsonValue {
 public:
  /// null
  JsonValue();
  JsonValue(bool value);
  JsonValue(Index value);
  JsonValue(int value) : JsonValue(Index{value}) {}
  JsonValue(double value);
  JsonValue(std::string_view value);
  JsonValue(const std::string& value) : JsonValue(std::string_view(value)) {}
  JsonValue(const char* value) : JsonValue(std::string_view(value)) {}

  JsonValue(const JsonValue& other);
  JsonValue& operator=(JsonValue other) noexcept;
  ~JsonValue();

  static JsonValue object(
      std::initializer_list<std::pair<std::string_view, JsonValue>> members = {});
  static JsonValue list(std::initializer_list<JsonValue> items = {});
  static JsonValue list_of(const std::ranges::range auto& items) {
    JsonValue result = list();
    for (const auto& item : items) result.push(item);
    return result;
  }
  static JsonValue object_of(const std::ranges::range auto& pairs) {
    JsonValue result = object();
    for (const auto& [key, value] : pairs) result.set(key, value);
    return result;
  }

  /// A copy of a member that is there.
  JsonValue at(std::string_view key) const;
  JsonValue& set(std::string_view key, JsonValue value);
  JsonValue& push(JsonValue item);

  /// Bytes that are not UTF-8 become U+FFFD.
  std::string compact() const;
  /// Indented, with a final newline.
  std::string pretty() const;

 private:
  std::unique_ptr<nlohmann::ordered_json> value_;
};

}  // namespace qc
