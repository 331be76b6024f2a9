#pragma once

#include <algorithm>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include "references/base/grid.hpp"
#include "references/base/input_error.hpp"
#include "references/base/limits.hpp"

namespace qc {

/// JSON that we write. Members keep their order.
using Json = nlohmann::ordered_json;

/// On one line. Bytes that are not UTF-8 become U+FFFD.
std::string compact(const Json& value);
/// The same, indented, and with a final newline.
std::string pretty(const Json& value);
/// An object with the members of both.
Json merged(Json object, const Json& more);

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

/// A file's text as strict JSON: Python's Infinity and NaN become null.
std::string json_text_of(const std::filesystem::path& file);

/// A value in a JSON file that someone else wrote. It knows its file and key, so every complaint
/// about it names both. A key that is missing and a key that is null are alike absent. Of a
/// repeated key the last counts, as it does for the Python that loads these files.
class JsonView {
 public:
  JsonView() = default;
  /// Also takes a UTF-8 byte-order mark, and Python's Infinity and NaN, which are absent.
  static JsonView read(const std::filesystem::path& file, Index most_values = limits::kJsons);
  static JsonView parse(std::string_view text, const std::filesystem::path& file);

  /// The members of an object that is too large to hold as a tree, each as `convert` makes it from
  /// the key and the value, and sorted by key. The object is the member `key` of the top level, or
  /// the top level itself if `key` is empty.
  template <class Value, class Convert>
  static std::vector<std::pair<std::string, Value>> table(std::string_view text,
                                                          const std::filesystem::path& file,
                                                          std::string_view key,
                                                          const Convert& convert) {
    using Row = std::pair<std::string, Value>;
    std::vector<Row> rows;
    const auto add = [&](const std::string& name, const JsonView& value) {
      rows.emplace_back(name, convert(name, value));
    };
    stream(text, file, {key, [&] { rows.clear(); }, add});
    if (!std::ranges::is_sorted(rows, {}, &Row::first))
      std::ranges::stable_sort(rows, {}, &Row::first);
    const auto same_key = [](const Row& a, const Row& b) { return a.first == b.first; };
    rows.erase(rows.begin(), std::unique(rows.rbegin(), rows.rend(), same_key).base());
    return rows;
  }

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
  template <class Key, class Value, class...>
  struct Members;
  using Tree = nlohmann::basic_json<Members>;
  struct Document;
  class Builder;
  /// An object whose members are handed over as they are parsed, and not kept.
  struct Stream {
    std::string_view key;
    std::function<void()> start;
    std::function<void(const std::string&, const JsonView&)> visit;
  };

  static void stream(std::string_view text, const std::filesystem::path& file,
                     const Stream& stream);
  JsonView child(const Tree* value, std::string key) const;
  JsonView member(const Tree* value, std::string_view name) const;
  void expect(bool as_wanted, std::string_view wanted) const;

  std::shared_ptr<const Document> document_;
  const Tree* value_ = nullptr;
  std::string key_;
  std::shared_ptr<const JsonView> defaults_;
};

}  // namespace qc
