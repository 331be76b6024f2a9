// The rules for a module of a safetensors checkpoint. Each may assume that the values are finite.
#pragma once

#include "suites/tools/audit/values/faults.hpp"
#include "suites/tools/audit/values/module_data.hpp"

namespace qc::audit {

/// Scales that are zero, negative or huge where they cannot be. `config` is the quantization
/// config.
void check_scales(const ModuleData& data, const JsonView& config, Faults& faults);

/// Indices out of range, groups of the wrong size, and an order that the config does not declare.
void check_group_index(const ModuleData& data, Faults& faults);

/// What a module says about the convention of its zero points, which takes many modules to tell.
struct ZeroPointSample {
  /// As zero_point_offset() gives it.
  Index offset = 0;
  /// They are symmetric, and each is what the other convention stores.
  bool is_other_convention = false;
  /// If they are asymmetric: the mean of some weights, in steps, and the variance of that estimate.
  double mean_weight = 0;
  double variance = 0;
  std::string tensor;
  Index bits = 0;
};

/// Zero points that were never filled, or that a symmetric scheme or the codes' range rules out.
/// For GPTQ's layouts, it also gives a sample.
std::optional<ZeroPointSample> check_zero_points(const ModuleData& data, Faults& faults);

/// One finding for all the modules whose zero points are of the other GPTQ convention. There is an
/// item of `samples` for each module of the model.
void check_convention(const Model& model,
                      const std::vector<std::optional<ZeroPointSample>>& samples,
                      Findings& findings);

/// Projections that engines fuse under one global scale, and that have different ones. There is an
/// item of `scales` and of `faults` for each module, and an empty one for a module that has none.
void check_fused_scales(const Model& model, const std::vector<std::optional<double>>& scales,
                        std::vector<Faults>& faults);
/// For check_fused_scales(): the module's global scale, if it is one usable number.
std::optional<double> global_scale_of(const ModuleData& data);

}  // namespace qc::audit
