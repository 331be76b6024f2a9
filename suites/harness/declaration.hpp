#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "references/formats/json.hpp"
#include "references/ops/numerics.hpp"

namespace qc {

using Settings = std::map<std::string, std::string, std::less<>>;

/// From an object of strings.
Settings settings_of(const JsonView& object);

/// What an implementation offers and supports. A key "moe.dtypes" falls back to "dtypes".
/// A malformed value is an InputError.
class Declaration {
 public:
  Declaration() = default;
  Declaration(const std::vector<std::string>& operations, Settings values)
      : operations_(operations.begin(), operations.end()), values_(std::move(values)) {}

  bool offers(std::string_view operation) const { return operations_.contains(operation); }
  /// Throws Skip unless all of them are offered.
  void require(std::initializer_list<std::string_view> operations) const;
  void override_value(std::string_view key, const std::string& value);

  std::string text(std::string_view key, std::string_view fallback) const;
  std::vector<std::string> words(std::string_view key, std::string_view fallback) const;
  /// At least one, all positive.
  std::vector<Index> integers(std::string_view key, std::string_view fallback) const;
  Index integer(std::string_view key, Index fallback) const;

  /// These take the family, such as "moe".
  std::vector<DType> dtypes(std::string_view family) const;
  Numerics numerics(std::string_view family) const;

 private:
  std::set<std::string, std::less<>> operations_;
  Settings values_;
};

}  // namespace qc
