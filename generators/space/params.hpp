#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "references/base/dtype.hpp"
#include "references/base/json.hpp"

namespace qc {

/// Named values, in the order in which they were set. With the property's name, they are all of a
/// case: its data is made from them and their "seed".
class Params {
 public:
  using Value = std::variant<bool, Index, double, std::string>;
  using Entry = std::pair<std::string, Value>;

  Params() = default;
  Params(std::initializer_list<Entry> entries) : entries_(entries) {}
  static Value value_from_json(const JsonView& value);
  /// In the order of their names, so that the order of a file's keys changes nothing.
  static Params from_json(const JsonView& object);
  static Params from_json_as_written(const JsonView& object);
  /// From what to_string() gives. Commas may stand for the spaces. Throws InputError.
  static Params from_text(std::string_view text);
  Json to_json() const;

  Params& set(std::string_view name, Value value);
  Params& set_all(const Params& changes);
  bool has(std::string_view name) const;
  /// Whether it has each of those values. The seed does not count.
  bool includes(const Params& part) const;
  std::vector<std::string> names() const;
  const std::vector<Entry>& entries() const { return entries_; }

  /// These throw InputError, since parameters may come from a file.
  const Value& value(std::string_view name) const;
  bool flag(std::string_view name) const;
  Index integer(std::string_view name) const;
  /// An integer from 1 to 2^31.
  Index size(std::string_view name) const;
  double real(std::string_view name) const;
  const std::string& text(std::string_view name) const;
  /// A float type that activations can have.
  DType dtype(std::string_view name = "dtype") const;
  Index seed() const { return integer("seed"); }

  bool operator==(const Params&) const = default;

 private:
  std::vector<Entry> entries_;
};

std::string to_string(const Params::Value& value);
/// "tokens=3 dtype=float16 seed=7". Text is in JSON's quotes where it would be read as something
/// else.
std::string to_string(const Params& params);

}  // namespace qc
