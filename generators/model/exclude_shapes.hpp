#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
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

/// One way in which a config says which modules stay float.
struct ExcludeShape {
  enum class Needs { kNothing, kExperts, kVision, kDraftLayer };

  std::string_view id;
  std::string_view summary;
  /// Any list of names can hold it. Otherwise the methods that can say so, in their ExcludeRules.
  bool by_names;
  void (*decide)(const ModelCase& model_case, const std::vector<ModelModule>& modules,
                 Exclusion& exclusion);
  Needs needs = Needs::kNothing;
  /// It leaves only a part of one fused module float.
  bool partial = false;

  bool fits(const std::string& layout) const;
  bool fits(const std::string& layout, const ModelFamily& family) const;
};

/// What every engine reads: an empty list, exact names and shard names.
bool is_plain(const ExcludeShape& shape);
/// The shape that a declaration names to get this one too. Mostly it is the shape itself.
std::string_view claimed_by(const ExcludeShape& shape);
/// It keeps every module of the float layers float, so any layer will do as one.
bool keeps_whole_layers(const ExcludeShape& shape);

/// The plainest first. Saved cases depend on what each decides: add a shape, and change none.
std::span<const ExcludeShape> exclude_shapes();
/// Throws InputError for an unknown one.
const ExcludeShape& exclude_shape(std::string_view id);

}  // namespace qc
