#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "references/base/json.hpp"
#include "references/bounds/numerics.hpp"
#include "suites/harness/contract/contract.hpp"

namespace qc {

using Settings = std::map<std::string, std::string, std::less<>>;

/// From an object of strings.
Settings settings_of(const JsonView& object);

/// What an implementation offers and supports. A key "fp8.gemm.dtypes" falls back to "fp8.dtypes",
/// then to "dtypes", and then to its contract's default.
class Declaration {
 public:
  Declaration() = default;
  /// `withdrawn` has the operations that would be offered but for a reason, and that reason.
  /// Throws InputError for an operation, a key or a value that no contract knows.
  Declaration(const Words& operations, Settings values, Settings withdrawn = {});

  bool offers(std::string_view operation) const { return operations_.contains(operation); }
  const Settings& withdrawn() const { return withdrawn_; }
  /// Throws Skip unless all of them are offered.
  void require(std::initializer_list<std::string_view> operations) const;
  void override_value(std::string_view key, const std::string& value);

  /// Whether it is declared, for its family or for all.
  bool has(std::string_view key) const { return find(key) != nullptr; }
  std::string text(std::string_view key) const;
  Words words(std::string_view key) const;
  std::vector<Index> integers(std::string_view key) const;
  /// 0 if it is not declared and has no default.
  Index integer(std::string_view key) const;

  /// These take a family, such as "moe". The first takes an operation too.
  std::vector<DType> dtypes(std::string_view family) const;
  /// With the additions that the fact `numerics` names. Throws InputError if it names anything
  /// else.
  Numerics numerics(std::string_view family, const Settings& facts = {}) const;

 private:
  const std::string* find(std::string_view key) const;

  std::set<std::string, std::less<>> operations_;
  Settings values_;
  Settings withdrawn_;
};

}  // namespace qc
