#include "builtin/moe/layer.hpp"

#include <array>

#include "builtin/support/errors.hpp"
#include "builtin/support/variants.hpp"

namespace builtin::moe {
namespace {

constexpr auto kVariants = std::to_array<Variant>({
    {"split-k", "split-k", kTileK, false, true},
    {"narrow-slices", "split-k", 64, false, true},
    {"whole-k", "split-k", 0, false, true},
    {"separate-sum", "default", kTileK, false, false},
    {"rounded-weights", "default", 0, true, false},
});

}  // namespace

const Variant& variant_named(const std::string& name) {
  return find_variant(kVariants, name);
}

void Layer::process() {
  intermediate_ = loaded_.w13.codes.shape.at(1) / 2;
  w13_ = process_weights(std::move(loaded_.w13));
  w2_ = process_weights(std::move(loaded_.w2));
  if (!loaded_.gpt_oss) return;
  w13_bias_ = DeviceTensor(loaded_.gpt_oss->w13_bias);
  w2_bias_ = DeviceTensor(loaded_.gpt_oss->w2_bias);
}

AlignedSlots Layer::align(const DeviceTensor& expert_ids) const {
  return align_slots(expert_ids, loaded_.experts);
}

void Layer::gate_up(const DeviceTensor& hidden_states, const AlignedSlots& aligned,
                    const DeviceTensor& output) const {
  GemmOptions options = gemm_options(w13_bias_);
  options.slots_per_input = aligned.slots / static_cast<int>(hidden_states.size(0));
  grouped_gemm(hidden_states, w13_, aligned, options, output);
}

void Layer::down(const DeviceTensor& activated, const AlignedSlots& aligned,
                 const DeviceTensor& output) const {
  grouped_gemm(activated, w2_, aligned, gemm_options(w2_bias_), output);
}

void Layer::forward(const DeviceTensor& hidden_states, const DeviceTensor& expert_ids,
                    const DeviceTensor& expert_weights, const DeviceTensor& output) const {
  const AlignedSlots aligned = align(expert_ids);
  const auto per_slot = [&](std::int64_t width) {
    return DeviceTensor(output.dtype(), {aligned.slots, width});
  };

  const DeviceTensor gate_and_up = per_slot(2 * intermediate_);
  gate_up(hidden_states, aligned, gate_and_up);
  const DeviceTensor activated = per_slot(intermediate_);
  if (loaded_.gpt_oss) {
    clamped_swiglu(gate_and_up, loaded_.gpt_oss->limit, activated);
  } else {
    silu_and_multiply(gate_and_up, activated);
  }

  if (variant_.fused_sum) {
    GemmOptions options = gemm_options(w2_bias_);
    options.slots_per_output = static_cast<int>(expert_ids.size(1));
    options.slot_weights = expert_weights;
    grouped_gemm(activated, w2_, aligned, options, output);
  } else {
    const DeviceTensor expert_outputs = per_slot(output.size(1));
    down(activated, aligned, expert_outputs);
    weighted_sum(expert_outputs, expert_weights, output);
  }
}

GemmOptions Layer::gemm_options(const DeviceTensor& bias) const {
  return {.k_slice = variant_.k_slice, .round_weights = variant_.round_weights, .bias = bias};
}

}  // namespace builtin::moe
