#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "generators/model/case.hpp"
#include "references/base/json.hpp"

namespace qc {

/// What an exclude shape decided, and how it spelled that. The two are written side by side and
/// neither is derived from the other, so no matcher stands behind an expected answer.
class Exclusion {
 public:
  explicit Exclusion(Scheme usual) : usual_(std::move(usual)) {}

  // The decisions.
  void store_as(const StoredLinear& linear, const Scheme& scheme) { others_[linear.name] = scheme; }
  void keep_float(const StoredLinear& linear) { store_as(linear, {}); }
  void keep_float(const ModelModule& module);
  const Scheme& scheme_of(const StoredLinear& linear) const;
  /// Nothing if its shards differ: such a module has no fused form.
  std::optional<bool> quantized(const ModelModule& module) const;

  // The spelling.
  /// Adds to the layout's own list of modules that stay float.
  void list(const std::string& entry);
  /// Sets a key of `quantization_config`, for a dialect that is not such a list.
  void set_key(const std::string& key, const Json& value) { keys_[key] = value; }
  Json quantization_config() const;

 private:
  Scheme usual_;
  std::map<std::string, Scheme> others_;
  std::vector<std::string> entries_;
  std::map<std::string, Json> keys_;
};

/// A dotted name as a regular expression.
std::string escaped(std::string_view name);

/// The `quant_method` that a layout's configs have.
const std::string& quant_method_of(const std::string& layout);

}  // namespace qc
