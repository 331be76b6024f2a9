#include "builtin/moe/layer.hpp"

#include <array>

#include <quantcheck/mutation.hpp>

#include "builtin/support/call.hpp"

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
  size_n_ = loaded_.w13.size_n();
  w13_ = process_weights(std::move(loaded_.w13));
  w2_ = process_weights(std::move(loaded_.w2));
  w13_bias_ = DeviceTensor(loaded_.biases.w13);
  w2_bias_ = DeviceTensor(loaded_.biases.w2);
}

AlignedSlots Layer::align(const DeviceTensor& expert_ids) const {
  LocalExperts experts = loaded_.experts;
  if (QC_MUTANT("marlin-ep-without-expert-map")) experts.first = 0;
  return align_slots(expert_ids, experts);
}

void Layer::gate_up(const DeviceTensor& hidden_states, const AlignedSlots& aligned,
                    const DeviceTensor& output, const DeviceTensor& slot_weights) const {
  GemmOptions options = gemm_options(w13_bias_);
  options.slot_weights = slot_weights;
  options.slots_per_input = aligned.slots / static_cast<int>(hidden_states.size(0));
  grouped_gemm(hidden_states, w13_, aligned, options, output);
}

void Layer::down(const DeviceTensor& activated, const AlignedSlots& aligned,
                 const DeviceTensor& output) const {
  grouped_gemm(activated, w2_, aligned, gemm_options(w2_bias_), output);
}

void Layer::forward(const DeviceTensor& hidden_states, const DeviceTensor& expert_ids,
                    const DeviceTensor& expert_weights, const DeviceTensor& output,
                    bool weights_on_input) const {
  if (hidden_states.size(0) == 0) {
    QC_UNLESS_BUG("zero-token-batch-divides-by-zero") return;
  }
  const AlignedSlots aligned = align(expert_ids);
  const auto per_slot = [&](std::int64_t width) {
    return DeviceTensor(output.dtype(), {aligned.slots, width});
  };

  const DeviceTensor gate_and_up = per_slot(size_n_);
  gate_up(hidden_states, aligned, gate_and_up, weights_on_input ? expert_weights : DeviceTensor());

  Activation activation = loaded_.activation;
  if (QC_MUTANT("quantized-moe-hardcodes-swiglu") && w13_.bits != 0 && activation.gated())
    activation.kind = Activation::Kind::kSilu;
  const bool halves = activation.gated() || QC_MUTANT("non-gated-buffer-halved");
  const DeviceTensor activated = per_slot(halves ? size_n_ / 2 : size_n_);
  activate(gate_and_up, activation, activated);

  if (variant_.fused_sum || weights_on_input) {
    GemmOptions options = gemm_options(w2_bias_);
    options.slots_per_output = static_cast<int>(expert_ids.size(1));
    if (!weights_on_input || QC_MUTANT("router-weight-applied-twice"))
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
