#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "generators/model/exclusion.hpp"

namespace qc {

/// One way in which a config says which modules stay float.
struct ExcludeShape {
  enum class Needs { kNothing, kExperts, kVision, kDraftLayer };

  std::string_view id;
  std::string_view summary;
  /// The values of `quant_method` whose configs can say it. Empty: all that list modules by name.
  std::vector<std::string_view> methods;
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
/// It keeps every module of the float layers float, so any layer will do as one.
bool keeps_whole_layers(const ExcludeShape& shape);

/// The plainest first. Saved cases depend on what each decides: add a shape, and change none.
std::span<const ExcludeShape> exclude_shapes();
/// Throws InputError for an unknown one.
const ExcludeShape& exclude_shape(std::string_view id);

}  // namespace qc
