// The fp8.* operations, and what they support.

#include <quantcheck/mutation.hpp>

#include "builtin/dispatch/native_type.hpp"
#include "builtin/moe/scaled_layer.hpp"
#include "builtin/quantize/scale_forms.hpp"
#include "builtin/support/call.hpp"

namespace builtin::fp8 {
namespace {

constexpr int kGemmBlock = 128;
/// So few rows would leave a card idle, so the GEMM splits their inputs among blocks.
constexpr int kMostRowsToSplit = 4;
constexpr int kSplits = 2;

const Variant* variant = nullptr;

DeviceTensor optional_tensor(Call& call, const char* name) {
  return call.has(name) ? call.tensor(name) : DeviceTensor();
}

/// The form of scales that a producer is asked for. Its kernel writes one of two orders of bytes,
/// and a wrapper that cannot state the second by strides hands it on as if it were the first.
std::string scale_form(const Call& call, bool can_state_column_major = true) {
  const std::string form = call.text("scale_form");
  if (QC_MUTANT("fp8-scale-form-ignored")) return "row-major";
  return form == "column-major" && !can_state_column_major ? "transposed-bytes" : form;
}

/// The output of a producer.
struct Quantized {
  Quantized(Call& call, const std::string& form) {
    const DeviceTensor codes = call.tensor("quantized");
    scales = allocate_scales(form, codes, call.integer("group_size", kGemmBlock));
    target = {{codes, scales.view},
              call.text("scale_rule") == "power-of-two" ? ScaleSource::kAmaxPowerOfTwo
                                                        : ScaleSource::kAmax,
              variant->arithmetic};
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

  const QuantizeTarget unquantized{.arithmetic = variant->arithmetic};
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
  norm_and_quantize(call, scale_form(call, !QC_MUTANT("fp8-rms-scale-relabelled")));
}

void reduce_rms_quant(Call& call) {
  norm_and_quantize(call, scale_form(call, !QC_MUTANT("fp8-reduce-scale-relabelled")));
}

/// To FP8 or to MXFP4, as the type of the codes says.
void plain_quant(Call& call) {
  const Quantized quantized(call, scale_form(call));
  quantize(call.tensor("input"), quantized.target);
  call.give("scales", quantized.scales.tensor);
}

void multiply(Call& call, const ScaleView& input_scales, bool shuffled) {
  const ScaledView input(call.tensor("input"), input_scales);
  const ScaledView weights(call.tensor("weight"),
                           scale_view(call.tensor("weight_scales"), kGemmBlock, kGemmBlock),
                           shuffled);
  const DeviceTensor output = call.tensor("output");
  if (output.size(0) > kMostRowsToSplit) {
    scaled_gemm(input, weights, {}, variant->arithmetic, output);
    return;
  }
  const DeviceTensor partial_sums(QC_FLOAT32, {kSplits, output.size(0), output.size(1)});
  scaled_gemm(input, weights, {}, variant->arithmetic, partial_sums);
  sum_norm_quantize({.input = partial_sums, .sum = output}, QC_FLOAT32, {});
}

/// Follows the strides of the input's scales, where they are true.
void gemm(Call& call) {
  const DeviceTensor scales = call.tensor("input_scales");
  ScaleView view = call.text("scale_form") == "transposed-bytes"
                       ? transposed_view(scales, kGemmBlock)
                       : scale_view(scales, 1, kGemmBlock);
  if (QC_MUTANT("scatter-ignores-scale-column-stride")) view.group_stride = 1;
  multiply(call, view, false);
}

/// Takes only the pointer to them, as kernels for shuffled weights do.
void gemm_shuffled(Call& call) {
  DeviceTensor scales = call.tensor("input_scales");
  if (call.text("scale_form") == "row-major") scales = column_major_copy(scales);
  const ScaleView view = transposed_view(scales, kGemmBlock);
  if (QC_MUTANT("temporary-scale-freed-before-launch")) scales = {};
  multiply(call, view, true);
}

void grouped_gemm(Call& call) {
  const DeviceTensor weight = call.tensor("weight");
  const ExpertChoice choice{call.tensor("expert_ids").data<int>(), 0,
                            static_cast<int>(weight.size(0)), weight.strides().front()};
  scaled_gemm({call.tensor("input"), scale_view(call.tensor("input_scales"), 1, kGemmBlock)},
              {weight, scale_view(call.tensor("weight_scales"), kGemmBlock, kGemmBlock)}, choice,
              variant->arithmetic, call.tensor("output"));
}

void native_type(Call& call) {
  call.fact("fp8_type", native_type_of(call.text("arch")));
}

void moe_load(Call& call) {
  const Rank tp{call.integer("tp_rank", 0), call.integer("tp_size", 1)};
  const Rank ep{call.integer("ep_rank", 0), call.integer("ep_size", 1)};
  const qc_dtype fp8_type =
      call.text("fp8_type") == "float8_e4m3fnuz" ? QC_FLOAT8_E4M3FNUZ : QC_FLOAT8_E4M3FN;
  call.keep(std::make_unique<MoeLayer>(call.text("checkpoint"), call.text("block"), tp, ep,
                                       fp8_type, variant->arithmetic));
}

void moe_weights(Call& call) {
  const MoeLayer& layer = call.state<MoeLayer>();
  call.fact("form", "shuffled");
  for (const auto& [name, weights] : {std::pair("w13", layer.w13()), std::pair("w2", layer.w2())}) {
    call.give(name, weights.codes);
    call.give(name + std::string("_scales"), weights.scales);
  }
}

void moe_forward(Call& call) {
  call.state<MoeLayer>().forward(call.tensor("hidden_states"), call.tensor("topk_ids"),
                                 call.tensor("topk_weights"), call.tensor("output"));
}

std::string name_of(MxRounding rounding) {
  if (rounding == MxRounding::kEven) return "even";
  return rounding == MxRounding::kFloor ? "floor" : "ceil";
}

void register_operations(Registry& registry) {
  variant = &variant_named(registry.option("fp8-variant", "reciprocal"));

  registry.offer<rms_quant>("fp8.rms_quant");
  registry.offer<reduce_rms_quant>("fp8.reduce_rms_quant");
  registry.offer<plain_quant>("fp8.flatten_quant");
  registry.offer<plain_quant>("fp8.mx_quant");
  registry.offer<gemm>("fp8.gemm");
  registry.offer<gemm_shuffled>("fp8.gemm_shuffled");
  registry.offer<grouped_gemm>("fp8.grouped_gemm");
  registry.offer<native_type>("fp8.native_type");
  registry.offer<moe_load>("fp8.moe_load");
  registry.offer<moe_weights>("fp8.moe_weights");
  registry.offer<moe_forward>("fp8.moe_forward");

  registry.declare("fp8.numerics", std::string(variant->numerics));
  registry.declare("fp8.fp8_types", "float8_e4m3fn float8_e4m3fnuz");
  registry.declare("fp8.group_sizes", "128 32 96");
  registry.declare("fp8.scale_rules", "float32 power-of-two");
  registry.declare("fp8.scale_forms", "row-major column-major transposed-bytes");
  registry.declare("fp8.features",
                   "residual normed second-input third-input float32-input short-groups "
                   "straddling-groups any-strides static-scales packed-exponents");
  registry.declare("fp8.mx_quant.features", "any-strides shuffled-scales zero-padding");
  registry.declare("fp8.layouts",
                   "fp8-tensor fp8-channel fp8-block compressed-tensors-fp8 quark-fp8 quark-mxfp4");
  registry.declare("fp8.mx_scale_rule", name_of(variant->arithmetic.mx_rounding));
  registry.declare("fp8.tp", "1 2");
  registry.declare("fp8.ep", "1 2");
  registry.declare("fp8.far_rows",
                   "input residual weight quantized sum normed hidden_states output");
  registry.declare("fp8.row_strides",
                   "input input2 residual quantized sum normed normed2 sum3 weight_scales "
                   "hidden_states output");
}

const Family kFamily(register_operations);

}  // namespace
}  // namespace builtin::fp8
