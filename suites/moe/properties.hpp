// The parts of this folder, which contract.cpp lists.
#pragma once

#include <vector>

#include "generators/cases/moe/space.hpp"
#include "generators/layouts/encoder.hpp"
#include "suites/common/fp8_support.hpp"
#include "suites/common/layer_support.hpp"

namespace qc {

std::vector<Property> moe_whole_path_properties();
std::vector<Property> moe_stress_properties();
Property moe_damaged_property();
Property moe_route_property();
Property moe_routed_property();
Property moe_processing_property();
std::vector<Property> moe_stage_properties();
Property moe_checkpoint_property();
Property moe_real_size_property();
Property moe_block_property();
Property moe_real_block_property();

std::vector<Property> fp8_layer_properties();
Property fp8_checkpoint_property();
Property fp8_grouped_gemm_property();
std::vector<PlainOutput> plain_moe_outputs(const Params& params, Trial& trial);

std::vector<Property> block_expert_properties();

/// The check of the whole path on a generated case.
void moe_matches_reference(const Params& params, Trial& trial);
/// Cases of every layer that is declared, under the `moe` keys or the `fp8` ones. Throws Skip if
/// there are none.
std::unique_ptr<CaseSpace> whole_path_cases(const Scope& scope, const MoeFocus& focus);
/// Cases of the layers in `moe.layouts`. With `applies_to`, they are in the layouts that it accepts
/// and have float activations. Throws Skip if there are none.
std::unique_ptr<CaseSpace> declared_moe_cases(const Scope& scope, const MoeFocus& focus,
                                              bool (*applies_to)(const Encoder&) = nullptr);
struct RealSizes;
/// A real model's routed experts, in the declared type, scheme and activation that are nearest to
/// its own. Adds a sentence for each that is not. Throws Skip if no scheme fits its sizes.
MoeCase layer_like(const RealSizes& model, const MoeSupport& support, Words& substitutions);
/// Throws Skip unless `moe.load` gets the layers in `moe.layouts`, and the operation is offered.
void require_on_loaded_layer(const Declaration& declaration, std::string_view operation);

/// For a check that allows no refusal. Throws Skip for a case outside the declaration.
void require_declared_case(const Params& params, const Declaration& declaration);

}  // namespace qc
