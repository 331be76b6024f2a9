// The `quantize` operations: a call's attributes become a Format, and its tensors a Quantization.

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>

#include <quantcheck/mutation.hpp>

#include "builtin/quantize/format_kernels.hpp"
#include "builtin/support/call.hpp"
#include "builtin/support/errors.hpp"
#include "builtin/support/scaled_view.hpp"

namespace builtin {
namespace {

Arithmetic arithmetic;

/// By how a format's name starts. The first that fits holds.
constexpr auto kCodeTypes = std::to_array<std::pair<std::string_view, CodeType>>({
    {"int", CodeType::kSigned},
    {"fp8fnuz", CodeType::kE4m3fnuz},
    {"fp8", CodeType::kE4m3fn},
    {"mxfp8", CodeType::kE4m3fn},
    {"mxfp6-e3m2", CodeType::kE3m2},
    {"mxfp6-e2m3", CodeType::kE2m3},
    {"mxfp4", CodeType::kE2m1},
    {"nvfp4", CodeType::kE2m1},
    {"nf4", CodeType::kNf4},
});

Scaling scaling_of(const Call& call, const std::string& format) {
  if (format == "nvfp4") return Scaling::kTwoLevel;
  if (call.has("input_scale")) return Scaling::kStatic;
  if (call.has("zero_points")) return Scaling::kRange;
  if (format.starts_with("mx")) return Scaling::kMx;
  return format.ends_with("ue8m0") ? Scaling::kPowerOfTwo : Scaling::kAmax;
}

Format format_of(const Call& call, int rows, int cols) {
  const std::string name = call.text("format");
  const auto* known = std::ranges::find_if(
      kCodeTypes, [&](const auto& entry) { return name.starts_with(entry.first); });
  refuse_unless(known != kCodeTypes.end(), "there is no quantizer for {}", name);
  const auto size = [&](const char* attribute, int whole) {
    const int given = static_cast<int>(call.integer(attribute, 0));
    return given == 0 ? whole : given;
  };
  return {known->second, scaling_of(call, name), size("bits", 8), size("block_rows", rows),
          size("group_size", cols)};
}

/// A GEMM reads whole tiles, so their padding is cleared.
Cells scales_in(Call& call, const char* name) {
  const DeviceTensor scales = call.tensor(name);
  const std::string form = call.text("scale_form");
  if (form.ends_with("-major")) return Cells(scales);
  QC_UNLESS_BUG("swizzled-padding-left-stale") clear(scales);
  return Cells(scales, form == "swizzled" ? Tiling::kSwizzled : Tiling::kShuffled);
}

void quantize_source(Call& call, const Source& source) {
  const auto rows = static_cast<int>(source.input.rows);
  const auto cols = static_cast<int>(source.input.cols / (source.gated ? 2 : 1));
  const DeviceTensor output = call.tensor("codes");
  const std::string packing = call.text("packing");
  const DeviceTensor codes = packing == "none" ? output : DeviceTensor(QC_UINT8, {rows, cols});

  Quantization job{source, format_of(call, rows, cols), arithmetic, rows, cols, Cells(codes)};
  if (job.format.type == CodeType::kSigned && codes.dtype() == QC_UINT8)
    job.format.type = CodeType::kUnsigned;
  if (call.has("scales")) job.scales = scales_in(call, "scales");
  if (call.has("zero_points")) job.zero_points = Cells(call.tensor("zero_points"));
  if (call.has("input_scale")) job.global_scale = call.tensor("input_scale").data<float>();
  if (call.has("input_zero_point"))
    job.static_zero_point = call.tensor("input_zero_point").data<std::int32_t>();
  if (call.has("global_scale")) {
    job.global_scale = call.tensor("global_scale").data<float>();
    find_global_scale(job);
  }
  quantize_to_format(job);
  if (packing != "none") pack_codes(codes, job.format.bits, packing == "low-first", output);
}

void plain(Call& call) {
  quantize_source(call, {call.tensor("input").matrix()});
}

void rms_norm(Call& call) {
  Source source{.input = call.tensor("input").matrix(),
                .weight = FloatView(call.tensor("weight")).elements};
  if (QC_MUTANT("norm-quant-needs-contiguous-rows"))
    refuse_unless(source.input.row_stride == source.input.cols, "the input is not contiguous");
  MatrixView sum;
  if (call.has("residual")) {
    source.residual = call.tensor("residual").matrix();
    sum = call.tensor("sum").matrix();
  }
  const DeviceTensor inverse_rms =
      prepare_norm(source, static_cast<float>(call.real("epsilon", 0)), sum);
  source.inverse_rms = inverse_rms.data<float>();
  quantize_source(call, source);
}

void silu_mul(Call& call) {
  quantize_source(call, {.input = call.tensor("input").matrix(), .gated = true});
}

void swizzle(Call& call) {
  copy_into_tiles(call.tensor("input"), scales_in(call, "output"));
}

void register_operations(Registry& registry) {
  const Fp8Variant& variant = registry.fp8_variant();
  arithmetic = variant.arithmetic;

  registry.offer<plain>("quantize.activations");
  registry.offer<rms_norm>("quantize.rms_norm");
  registry.offer<silu_mul>("quantize.silu_mul");
  registry.offer<plain>("quantize.weights");
  registry.offer<swizzle>("quantize.swizzle");

  const std::string microscaled = " mxfp8 mxfp6-e3m2 mxfp6-e2m3 mxfp4 nvfp4";
  registry.declare("quantize.formats",
                   "int8-token int8-tensor int8-group64 int8-static int8-token-asymmetric "
                   "int8-static-asymmetric fp8-token fp8-tensor fp8-static fp8-group128 "
                   "fp8-group128-ue8m0 fp8fnuz-token fp8fnuz-static fp8fnuz-group32" +
                       microscaled);
  registry.declare("quantize.weight_formats",
                   "int4-group128 int4-group32-asymmetric int8-channel int8-channel-asymmetric "
                   "int8-tensor int3-group64 int2-group64-asymmetric fp8-channel fp8-block128 "
                   "fp8fnuz-tensor nf4-group64" +
                       microscaled);
  registry.declare("quantize.packings", "none low-first high-first");
  registry.declare("quantize.scale_forms", "row-major column-major swizzled shuffled");
  registry.declare("quantize.features", "residual zero-padding partial-group");
  registry.declare("quantize.integer_ties", "even");
  registry.declare("quantize.numerics", std::string(variant.numerics));
  registry.declare("quantize.row_strides", "input residual sum codes zero_points");
}

const Family kFamily(register_operations);

}  // namespace
}  // namespace builtin
