#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include "references/base/grid.hpp"

namespace qc {

/// JSON that we write. Members keep their order.
using Json = nlohmann::ordered_json;

/// On one line. Bytes that are not UTF-8 become U+FFFD.
std::string compact(const Json& value);
/// The same, indented, and with a final newline.
std::string pretty(const Json& value);
/// An object with the members of both.
Json merged(Json object, const Json& more);

class JsonDocument;
struct JsonNode;

/// A value in a JSON file that someone else wrote. It knows its file and key, so every complaint
/// about it names both. A key that is missing and a key that is null are alike absent.
class JsonView {
 public:
  JsonView() = default;
  /// Also takes a UTF-8 byte-order mark, and Python's Infinity and NaN, which are absent.
  static JsonView read(const std::filesystem::path& file);
  static JsonView parse(std::string_view text, const std::filesystem::path& file);

  bool present() const { return value_ != nullptr; }
  bool is_text() const;
  bool is_list() const;
  bool is_object() const;
  bool is_boolean() const;
  bool is_integer() const;
  bool is_number() const;

  JsonView operator[](std::string_view key) const;
  /// The first of these keys that is present; if none is, the first.
  JsonView first_of(std::initializer_list<std::string_view> keys) const;
  /// This object, but a key that it lacks is looked up in `defaults`. Listing is not affected.
  JsonView or_else(const JsonView& defaults) const;

  /// These throw InputError if the value is absent or of another type.
  Index integer() const;
  Index integer_in(Index lowest, Index highest) const;
  double real() const;
  bool boolean() const;
  std::string text() const;

  Index integer_or(Index fallback) const { return present() ? integer() : fallback; }
  bool boolean_or(bool fallback) const { return present() ? boolean() : fallback; }
  std::string text_or(const std::string& fallback) const { return present() ? text() : fallback; }

  /// These are empty if the value is absent. Members come in the order of their keys.
  std::vector<JsonView> items() const;
  std::vector<std::pair<std::string, JsonView>> members() const;
  /// In the order of the file, for tables in which the first match wins.
  std::vector<std::pair<std::string, JsonView>> members_as_written() const;
  /// As members(), without holding them all at once.
  void for_each_member(const std::function<void(std::string_view, const JsonView&)>& visit) const;
  /// The keys that operator[] finds, those of or_else() among them, in order.
  std::vector<std::string> keys() const;
  /// How many items or members there are.
  Index size() const;
  std::vector<std::string> texts() const;
  std::vector<Index> integers() const;

  /// Throws InputError: "FILE: KEY COMPLAINT".
  [[noreturn]] void reject(const std::string& complaint) const;
  const std::filesystem::path& file() const;
  /// The path from the root, such as "quantization_config.ignore[2]".
  const std::string& key() const { return key_; }

 private:
  template <class T>
  bool holds() const;
  JsonView child(const JsonNode* value, std::string key) const;
  JsonView member(const JsonNode* value, std::string_view name) const;
  void expect(bool as_wanted, std::string_view wanted) const;

  std::shared_ptr<const JsonDocument> document_;
  const JsonNode* value_ = nullptr;
  std::string key_;
  std::shared_ptr<const JsonView> defaults_;
};

}  // namespace qc
