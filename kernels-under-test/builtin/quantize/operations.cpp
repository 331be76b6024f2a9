// The quantizers, and the declarations that all fp8 operations share.

#include <quantcheck/mutation.hpp>

#include "builtin/quantize/kernels.hpp"
#include "builtin/quantize/known_bugs.hpp"
#include "builtin/quantize/scale_forms.hpp"
#include "builtin/support/call.hpp"

namespace builtin {
namespace {

Arithmetic arithmetic;

DeviceTensor optional_tensor(Call& call, const char* name) {
  return call.has(name) ? call.tensor(name) : DeviceTensor();
}

/// The form of scales that a producer is asked for.
std::string scale_form(const Call& call) {
  return QC_MUTANT("fp8-scale-form-ignored") ? "row-major" : call.text("scale_form");
}

/// The output of a producer.
struct Quantized {
  Quantized(Call& call, const std::string& form) {
    const DeviceTensor codes = call.tensor("quantized");
    scales = allocate_scales(form, codes, call.integer("group_size", kGemmBlock));
    target = {{codes, scales.view},
              call.text("scale_rule") == "power-of-two" ? ScaleSource::kAmaxPowerOfTwo
                                                        : ScaleSource::kAmax,
              arithmetic};
    if (QC_MUTANT("fp8-transposed-path-divides") && form != "row-major")
      target.arithmetic.division = Division::kDirect;
  }

  Scales scales;
  QuantizeTarget target;
};

void norm_and_quantize(Call& call, const std::string& form) {
  Quantized quantized(call, form);
  if (QC_MUTANT("fused-quant-skips-ue8m0")) quantized.target.source = ScaleSource::kAmax;
  const DeviceTensor weight = call.tensor("weight");
  sum_norm_quantize({call.tensor("input"), optional_tensor(call, "residual"), weight,
                     static_cast<float>(call.real("epsilon", 0)), optional_tensor(call, "sum"),
                     optional_tensor(call, "normed")},
                    weight.dtype(), quantized.target);

  const QuantizeTarget unquantized{.arithmetic = arithmetic};
  if (call.has("input2")) {
    const char* epsilon = QC_MUTANT("fp8-second-norm-takes-first-epsilon") ? "epsilon" : "epsilon2";
    sum_norm_quantize({.input = call.tensor("input2"),
                       .weight = call.tensor("weight2"),
                       .epsilon = static_cast<float>(call.real(epsilon, 0)),
                       .normed = call.tensor("normed2")},
                      weight.dtype(), unquantized);
  }
  if (call.has("input3")) {
    sum_norm_quantize({.input = call.tensor("input3"), .sum = call.tensor("sum3")}, weight.dtype(),
                      unquantized);
  }
  call.give("scales", quantized.scales.tensor);
}

void rms_quant(Call& call) {
  std::string form = scale_form(call);
  if (QC_MUTANT("fp8-rms-scale-relabelled")) form = bugs::relabelled(form);
  norm_and_quantize(call, form);
}

void reduce_rms_quant(Call& call) {
  std::string form = scale_form(call);
  if (QC_MUTANT("fp8-reduce-scale-relabelled")) form = bugs::relabelled(form);
  norm_and_quantize(call, form);
}

/// To FP8 or to MXFP4, as the type of the codes says.
void plain_quant(Call& call) {
  const Quantized quantized(call, scale_form(call));
  quantize(call.tensor("input"), quantized.target);
  call.give("scales", quantized.scales.tensor);
}

std::string name_of(MxRounding rounding) {
  if (rounding == MxRounding::kEven) return "even";
  return rounding == MxRounding::kFloor ? "floor" : "ceil";
}

void register_operations(Registry& registry) {
  const Fp8Variant& variant = registry.fp8_variant();
  arithmetic = variant.arithmetic;

  registry.offer<rms_quant>("fp8.rms_quant");
  registry.offer<reduce_rms_quant>("fp8.reduce_rms_quant");
  registry.offer<plain_quant>("fp8.flatten_quant");
  registry.offer<plain_quant>("fp8.mx_quant");

  registry.declare("fp8.numerics", std::string(variant.numerics));
  registry.declare("fp8.fp8_types", "float8_e4m3fn float8_e4m3fnuz");
  registry.declare("fp8.group_sizes", "128 32 96");
  registry.declare("fp8.scale_rules", "float32 power-of-two");
  registry.declare("fp8.scale_forms", "row-major column-major transposed-bytes");
  registry.declare(
      "fp8.features",
      "residual normed second-input third-input float32-input short-groups "
      "straddling-groups any-strides static-scales packed-exponents gelu gelu-tanh swiglu-limit");
  registry.declare("fp8.mx_quant.features", "any-strides shuffled-scales zero-padding");
  registry.declare("fp8.mx_scale_rule", name_of(arithmetic.mx_rounding));
  registry.declare("quantize.mx_scale_rule", name_of(arithmetic.mx_rounding));
  registry.declare("fp8.far_rows",
                   "input residual weight quantized sum normed hidden_states output");
  registry.declare("fp8.row_strides",
                   "input input2 residual quantized sum normed normed2 sum3 weight_scales "
                   "hidden_states output");
}

const Family kFamily(register_operations);

}  // namespace
}  // namespace builtin
