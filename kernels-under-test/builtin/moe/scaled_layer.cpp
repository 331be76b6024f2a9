#include "builtin/moe/scaled_layer.hpp"

#include <algorithm>

#include <quantcheck/mutation.hpp>

#include "builtin/loader/checkpoint.hpp"
#include "builtin/moe/kernels.hpp"
#include "builtin/support/errors.hpp"

namespace builtin {
namespace {

/// One quantization serves all experts, so it takes the largest scale that any of them stores.
DeviceTensor read_input_scale(Checkpoint& checkpoint, const std::string& block, int experts,
                              std::initializer_list<const char*> projections, qc_dtype fp8_type) {
  float largest = 0;
  for (int expert = 0; expert < experts; ++expert) {
    for (const char* projection : projections) {
      const std::string name =
          fmt::format("{}.experts.{}.{}.input_scale", block, expert, projection);
      if (!checkpoint.has(name)) continue;
      const HostTensor scale = checkpoint.read(name);
      refuse_unless(element_count(scale.shape) == 1, "{} is not one number", name);
      largest = std::max(largest, scale.dtype == QC_FLOAT32
                                      ? scale.as<float>()[0]
                                      : widen(scale.dtype, scale.as<std::uint16_t>()[0]));
    }
  }
  if (largest == 0) return {};
  HostTensor scale(QC_FLOAT32, {1, 1});
  scale.as<float>()[0] = fp8_type == QC_FLOAT8_E4M3FNUZ ? 2 * largest : largest;
  return DeviceTensor(scale);
}

}  // namespace

MoeLayer::MoeLayer(const std::filesystem::path& directory, const std::string& block, Rank tp,
                   Rank ep, qc_dtype fp8_type, const Arithmetic& arithmetic)
    : arithmetic_(arithmetic) {
  moe::LoadedLayer loaded = moe::load_layer(directory, block, tp, ep);
  refuse_unless(loaded.w13.scheme == loaded.w2.scheme, "the projections are quantized differently");
  experts_ = loaded.experts;
  scale_by_tensor_ = loaded.w2.scheme && loaded.w2.scheme->block_rows == 0;
  const std::int64_t block_rows = loaded.w2.scheme ? std::max(loaded.w2.scheme->block_rows, 1) : 1;
  refuse_unless(loaded.w2.size_k() % block_rows == 0,
                "a block would hold both gate and up outputs");
  const int held = QC_MUTANT("requant-loops-over-global-experts") ? experts_.total : experts_.count;
  w13_ = process_moe_weights(std::move(loaded.w13), held, fp8_type);
  w2_ = process_moe_weights(std::move(loaded.w2), held, fp8_type);

  Checkpoint checkpoint(directory);
  w13_input_scale_ = read_input_scale(checkpoint, block, experts_.total,
                                      {"gate_proj", "up_proj", "w1", "w3"}, fp8_type);
  w2_input_scale_ =
      read_input_scale(checkpoint, block, experts_.total, {"down_proj", "w2"}, fp8_type);
  refuse_unless(w2_.codes.dtype() != kE2m1Pairs || w2_input_scale_.empty(),
                "MXFP4 weights take only MXFP4 activations");
}

MoeLayer::Quantized MoeLayer::quantized(const DeviceTensor& input, const MoeWeights& weights,
                                        const DeviceTensor& stored_scale) const {
  const std::int64_t rows = input.size(0);
  const std::int64_t width = input.size(1);
  const qc_dtype dtype = weights.codes.dtype();
  if (QC_MUTANT("fallback-ignores-activation-quant") && dtype == kE2m1Pairs)
    return {.view = {input, {.group_size = width}}};
  const bool one_scale = scale_by_tensor_ || !stored_scale.empty();
  const std::int64_t group_size = one_scale ? width : weights.group_size;

  Quantized result{{dtype, {rows, weights.codes.size(2)}}, stored_scale};
  if (stored_scale.empty()) {
    result.scales = {dtype == kE2m1Pairs ? QC_UINT8 : QC_FLOAT32,
                     {one_scale ? 1 : rows, blocks_for(width, group_size)}};
  }
  result.view = {result.codes, scale_view(result.scales, one_scale ? rows : 1, group_size)};
  QuantizeTarget target{result.view, ScaleSource::kAmax, arithmetic_};
  if (one_scale) {
    if (stored_scale.empty()) scale_whole_tensor(input, target);
    target.source = ScaleSource::kGiven;
  }
  quantize(input, target);
  return result;
}

void MoeLayer::forward(const DeviceTensor& hidden_states, const DeviceTensor& expert_ids,
                       const DeviceTensor& expert_weights, const DeviceTensor& output) const {
  const std::int64_t slots = element_count(expert_ids.shape());
  const auto per_slot = [&](std::int64_t width, bool rounded) {
    return DeviceTensor(rounded ? output.dtype() : QC_FLOAT32, {slots, width});
  };
  const auto choice = [&](const MoeWeights& weights, std::int64_t slots_per_input) {
    return ExpertChoice{expert_ids.data<int>(), experts_.first, experts_.count,
                        weights.codes.strides().front(), static_cast<int>(slots_per_input)};
  };

  const Quantized x = quantized(hidden_states, w13_, w13_input_scale_);
  const DeviceTensor gate_up = per_slot(w13_.codes.size(1), arithmetic_.rounds_intermediates);
  scaled_gemm(x.view, w13_.view(), choice(w13_, expert_ids.size(1)), arithmetic_, gate_up);
  const DeviceTensor activated = per_slot(gate_up.size(1) / 2, arithmetic_.rounds_intermediates);
  moe::activate(gate_up, {}, activated);

  const Quantized h = QC_MUTANT("fp8-second-quantization-skipped")
                          ? Quantized{.view = {activated, {.group_size = activated.size(1)}}}
                          : quantized(activated, w2_, w2_input_scale_);
  const DeviceTensor expert_outputs = per_slot(output.size(1), arithmetic_.rounds_every_step);
  scaled_gemm(h.view, w2_.view(), choice(w2_, 1), arithmetic_, expert_outputs);
  moe::weighted_sum(expert_outputs, expert_weights, output);
}

}  // namespace builtin
