// The dense products, and what they support.

#include <quantcheck/mutation.hpp>

#include "builtin/linear/block_matmul.hpp"
#include "builtin/linear/scaled_gemm.hpp"
#include "builtin/quantize/kernels.hpp"
#include "builtin/quantize/scale_forms.hpp"
#include "builtin/support/call.hpp"

namespace builtin {
namespace {

/// So few rows would leave a GPU idle, so the GEMM splits K among blocks.
constexpr int kMostRowsToSplit = 4;
constexpr int kSplits = 2;

Arithmetic arithmetic;

void multiply(Call& call, const ScaleView& input_scales, bool shuffled) {
  const ScaledView input(call.tensor("input"), input_scales);
  const ScaledView weights(call.tensor("weight"),
                           scale_view(call.tensor("weight_scales"), kGemmBlock, kGemmBlock),
                           shuffled);
  const DeviceTensor output = call.tensor("output");
  if (output.size(0) > kMostRowsToSplit) {
    scaled_gemm(input, weights, {}, arithmetic, output);
    return;
  }
  const DeviceTensor partial_sums(QC_FLOAT32, {kSplits, output.size(0), output.size(1)});
  scaled_gemm(input, weights, {}, arithmetic, partial_sums);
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

void kquant_matmul(Call& call) {
  kquant::matmul(kquant::format_named(call.text("type")), call.tensor("weights"),
                 call.tensor("input").matrix(), call.tensor("output").matrix());
}

void register_operations(Registry& registry) {
  arithmetic = registry.fp8_variant().arithmetic;

  registry.offer<gemm>("fp8.gemm");
  registry.offer<gemm_shuffled>("fp8.gemm_shuffled");
  registry.offer<kquant_matmul>("kquant.matmul");

  registry.declare("kquant.numerics", "float32");
  registry.declare("kquant.row_strides", "input output");
  registry.declare("kquant.types", "q4_k q6_k q5_k q3_k q4_0 q8_0 mxfp4");
  registry.declare("kquant.activations_256", "q8_k");
  registry.declare("kquant.activations_32", "q8_0");
  registry.declare("kquant.tile_m", kquant::kTile);
  registry.declare("kquant.tile_n", kquant::kTile);
}

const Family kFamily(register_operations);

}  // namespace
}  // namespace builtin
