// The parts of the fp8 suite.
#pragma once

#include <array>
#include <vector>

#include "generators/cases/linear/gemm_data.hpp"
#include "generators/cases/quantize/support.hpp"
#include "references/quant/quantizer.hpp"
#include "suites/harness/check/property.hpp"

namespace qc {

std::vector<Property> fp8_quant_properties();
std::vector<Property> fp8_exponent_properties();
std::vector<Property> fp8_gemm_properties();
std::vector<Property> fp8_moe_properties();
Property fp8_grouped_gemm_property();
Property fp8_native_type_property();
Property fp8_checkpoint_property();
void add_fp8_real_size_properties(std::vector<Property>& properties);

/// Throws Skip if the operation is not offered.
Fp8Support fp8_support(const Declaration& declaration, std::string_view operation);
/// Those of the three fused operations that are offered.
std::vector<Fp8Support> offered_producers(const Declaration& declaration);
/// The largest code that the implementation quantizes activations to.
double declared_max(const Declaration& declaration, DType fp8_type);

struct MxRule {
  std::string_view id;
  ScaleRule rule;
};
/// The values of fp8.mx_scale_rule.
inline constexpr auto kMxRules = std::to_array<MxRule>({
    {"even", ScaleRule::kMxEven},
    {"floor", ScaleRule::kMxFloor},
    {"ceil", ScaleRule::kPowerOfTwo},
});
ScaleRule declared_mx_rule(const Declaration& declaration);

/// input · weightsᵀ, within the declared numerics.
Estimates block_scaled_product(const Estimates& input, const BlockScaled& weights, DType dtype,
                               const Declaration& declaration);

/// An output beside its reference, as a test with a fixed tolerance has them: quantized values are
/// multiplied by their scales. The catch-rate benchmark judges these, on the suite's own cases.
struct PlainOutput {
  Grid<double> actual;
  Estimates expected;
};
std::vector<PlainOutput> plain_quant_outputs(const Params& params, Trial& trial);
std::vector<PlainOutput> plain_gemm_outputs(const Params& params, Trial& trial);
std::vector<PlainOutput> plain_moe_outputs(const Params& params, Trial& trial);

}  // namespace qc
