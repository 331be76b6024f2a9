// The parts of the moe suite.
#pragma once

#include <vector>

#include "generators/layouts/encoder.hpp"
#include "generators/cases/moe/space.hpp"
#include "suites/harness/check/property.hpp"

namespace qc {

std::vector<Property> moe_whole_path_properties();
Property moe_extras_property();
Property moe_damaged_property();
Property moe_route_property();
Property moe_processing_property();
std::vector<Property> moe_stage_properties();
Property moe_checkpoint_property();
void add_moe_real_size_property(std::vector<Property>& properties);

inline const std::string kActivationsNotJudged =
    "the config asks for quantized activations, and the feature weight-only is not declared";

MoeSupport moe_support(const Declaration& declaration);
/// Throws Skip unless it is declared.
void require_extra(const MoeSupport& support, MoeExtra extra);
/// Throws Skip if the declaration has no scheme that can be generated, in a layout that
/// `applies_to` accepts.
std::unique_ptr<CaseSpace> declared_moe_cases(const Scope& scope, const MoeFocus& focus,
                                              bool (*applies_to)(const Encoder&) = nullptr);
std::string describe_moe_case(const Params& params);

}  // namespace qc
