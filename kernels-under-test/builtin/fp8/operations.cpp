// The fp8.* operations, and what they support.

#include <quantcheck/mutation.hpp>

#include "builtin/fp8/moe_layer.hpp"
#include "builtin/support/call.hpp"
#include "builtin/support/errors.hpp"

namespace builtin::fp8 {
namespace {

constexpr int kGemmBlock = 128;

const Variant* variant = nullptr;

DeviceTensor optional_tensor(Call& call, const char* name) {
  return call.has(name) ? call.tensor(name) : DeviceTensor();
}

/// Float32 NaNs, under any strides that leave no gaps.
DeviceTensor allocate_scales(const Shape& shape, const Shape& strides) {
  std::vector<std::byte> poison(element_count(shape) * sizeof(float), std::byte{0xFF});
  return DeviceTensor(qc_tensor{poison.data(), QC_FLOAT32, 2, shape.data(), strides.data(),
                                poison.data(), poison.size()});
}

/// Column-major bytes, whatever the strides say.
ScaleView transposed_view(const DeviceTensor& scales, std::int64_t group_size) {
  return {scales.data<void>(), QC_FLOAT32, 1, group_size, 1, scales.size(0)};
}

/// The output of a producer. Its kernel writes one of two orders of bytes, and the strides that the
/// caller sees are chosen apart from that.
struct Quantized {
  Quantized(Call& call, bool can_state_column_major) {
    const DeviceTensor codes = call.tensor("quantized");
    const std::int64_t group_size = call.integer("group_size", kGemmBlock);
    const std::int64_t rows = codes.size(0);
    const std::int64_t groups = blocks_for(codes.size(1), group_size);
    const std::string form =
        QC_MUTANT("fp8-scale-form-ignored") ? "row-major" : call.text("scale_form");

    const bool strided = form == "column-major" && can_state_column_major;
    scales = allocate_scales({rows, groups}, strided ? Shape{1, rows} : Shape{groups, 1});
    target = {{codes, form == "row-major" ? scale_view(scales, 1, group_size)
                                          : transposed_view(scales, group_size)},
              call.text("scale_rule") == "power-of-two" ? ScaleSource::kAmaxPowerOfTwo
                                                        : ScaleSource::kAmax,
              variant->arithmetic};
  }

  DeviceTensor scales;
  QuantizeTarget target;
};

void norm_and_quantize(Call& call, const Quantized& quantized) {
  const DeviceTensor weight = call.tensor("weight");
  sum_norm_quantize({call.tensor("input"), optional_tensor(call, "residual"), weight,
                     static_cast<float>(call.real("epsilon", 0)), optional_tensor(call, "sum"),
                     optional_tensor(call, "normed")},
                    weight.dtype(), quantized.target);

  const QuantizeTarget unquantized{.arithmetic = variant->arithmetic};
  if (call.has("input2")) {
    sum_norm_quantize({.input = call.tensor("input2"),
                       .weight = call.tensor("weight2"),
                       .epsilon = static_cast<float>(call.real("epsilon2", 0)),
                       .normed = call.tensor("normed2")},
                      weight.dtype(), unquantized);
  }
  if (call.has("input3")) {
    sum_norm_quantize({.input = call.tensor("input3"), .sum = call.tensor("sum3")}, weight.dtype(),
                      unquantized);
  }
  call.give("scales", quantized.scales);
}

void rms_quant(Call& call) {
  norm_and_quantize(call, {call, !QC_MUTANT("fp8-rms-scale-relabelled")});
}

void reduce_rms_quant(Call& call) {
  norm_and_quantize(call, {call, !QC_MUTANT("fp8-reduce-scale-relabelled")});
}

void flatten_quant(Call& call) {
  const Quantized quantized(call, true);
  quantize(call.tensor("input"), quantized.target);
  call.give("scales", quantized.scales);
}

void multiply(Call& call, const ScaleView& input_scales, bool shuffled) {
  const ScaleView weight_scales = scale_view(call.tensor("weight_scales"), kGemmBlock, kGemmBlock);
  scaled_gemm({call.tensor("input"), input_scales},
              {call.tensor("weight"), weight_scales, shuffled}, {}, variant->arithmetic,
              call.tensor("output"));
}

/// Follows the strides of the input's scales.
void gemm(Call& call) {
  refuse_unless(call.text("scale_form") != "transposed-bytes",
                "these scales' strides are not true");
  multiply(call, scale_view(call.tensor("input_scales"), 1, kGemmBlock), false);
}

/// Takes only the pointer to them, as kernels for shuffled weights do.
void gemm_shuffled(Call& call) {
  refuse_unless(call.text("scale_form") != "row-major", "scales must have column-major bytes");
  multiply(call, transposed_view(call.tensor("input_scales"), kGemmBlock), true);
}

void moe_load(Call& call) {
  const Rank tp{call.integer("tp_rank", 0), call.integer("tp_size", 1)};
  const Rank ep{call.integer("ep_rank", 0), call.integer("ep_size", 1)};
  const qc_dtype fp8_type =
      call.text("fp8_type") == "float8_e4m3fnuz" ? QC_FLOAT8_E4M3FNUZ : QC_FLOAT8_E4M3FN;
  call.keep(std::make_unique<MoeLayer>(call.text("checkpoint"), call.integer("layer", 0), tp, ep,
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
  registry.offer<flatten_quant>("fp8.flatten_quant");
  registry.offer<gemm>("fp8.gemm");
  registry.offer<gemm_shuffled>("fp8.gemm_shuffled");
  registry.offer<moe_load>("fp8.moe_load");
  registry.offer<moe_weights>("fp8.moe_weights");
  registry.offer<moe_forward>("fp8.moe_forward");

  registry.declare("fp8.numerics", std::string(variant->numerics));
  registry.declare("fp8.fp8_types", "float8_e4m3fn float8_e4m3fnuz");
  registry.declare("fp8.group_sizes", "128 32 96");
  registry.declare("fp8.scale_rules", "float32 power-of-two");
  registry.declare("fp8.scale_forms", "row-major column-major transposed-bytes");
  registry.declare("fp8.gemm.scale_forms", "row-major column-major");
  registry.declare("fp8.gemm_shuffled.scale_forms", "column-major transposed-bytes");
  registry.declare("fp8.features",
                   "residual normed second-input third-input float32-input short-groups "
                   "straddling-groups any-strides static-scales");
  registry.declare("fp8.layouts",
                   "fp8-tensor fp8-channel fp8-block compressed-tensors-fp8 quark-fp8 quark-mxfp4");
  registry.declare("fp8.mx_scale_rule", name_of(variant->arithmetic.mx_rounding));
  registry.declare("fp8.tp", "1 2");
  registry.declare("fp8.ep", "1 2");
  registry.declare("fp8.row_strides",
                   "input input2 residual quantized sum normed normed2 sum3 weight_scales "
                   "hidden_states output");
}

const Family kFamily(register_operations);

}  // namespace
}  // namespace builtin::fp8
