#include "builtin/moe/layer.hpp"

#include <algorithm>
#include <array>

#include <quantcheck/mutation.hpp>

#include "builtin/support/call.hpp"
#include "builtin/support/errors.hpp"

namespace builtin::moe {
namespace {

constexpr auto kVariants = std::to_array<Variant>({
    {"split-k", "split-k", kTileK, false, true},
    {"narrow-slices", "split-k", 64, false, true},
    {"whole-k", "split-k", 0, false, true},
    {"separate-sum", "default", kTileK, false, false},
    {"rounded-weights", "default", 0, true, false},
});

/// Each row times its weight, in float32. With no weights, the rows themselves.
DeviceTensor weighted(const DeviceTensor& rows, const DeviceTensor& weights) {
  if (weights.empty()) return rows;
  DeviceTensor product(QC_FLOAT32, rows.shape());
  weighted_sum(rows, weights, product);
  return product;
}

DeviceTensor as_quantized(const DeviceTensor& input,
                          const std::optional<InputQuantizer>& quantizer) {
  return quantizer ? quantize_and_back(input, *quantizer) : input;
}

/// The scaled GEMM takes W8A8 with a scale for each token, and the grouped GEMM all else.
ProcessedWeights process_for(const std::optional<InputQuantizer>& quantizer, LoadedWeights loaded) {
  const std::optional<Scheme>& scheme = loaded.scheme;
  if (quantizer && quantizer->name == "int8-token" && scheme && scheme->type == CodeType::kSigned &&
      scheme->group_size == 0)
    return process_int8_weights(std::move(loaded));
  return process_weights(std::move(loaded));
}

}  // namespace

const Variant& variant_named(const std::string& name) {
  return find_variant(kVariants, name);
}

Layer::Layer(LoadedLayer loaded, const Variant& variant, const std::string& activations,
             std::optional<Fp8Activations> fp8)
    : loaded_(std::move(loaded)),
      variant_(variant),
      fp8_(fp8),
      w13_input_(input_quantizer(activations, loaded_.w13)),
      w2_input_(input_quantizer(activations, loaded_.w2)) {}

void Layer::process() {
  size_n_ = loaded_.w13.size_n();
  if (fp8_) {
    process_for_fp8(*fp8_);
  } else {
    w13_ = process_for(w13_input_, std::move(loaded_.w13));
    w2_ = process_for(w2_input_, std::move(loaded_.w2));
  }
  refuse_unless(w13_.index() == w2_.index(), "only one projection has quantized activations");
  refuse_unless(std::holds_alternative<KernelWeights>(w13_) || loaded_.biases.w13.empty(),
                "the scaled GEMM has no bias");
  w13_bias_ = DeviceTensor(loaded_.biases.w13);
  w2_bias_ = DeviceTensor(loaded_.biases.w2);
}

void Layer::process_for_fp8(const Fp8Activations& fp8) {
  const std::optional<Scheme>& scheme = loaded_.w2.scheme;
  refuse_unless(loaded_.w13.scheme == scheme, "the projections are quantized differently");
  refuse_unless(!scheme || loaded_.w2.size_k() % std::max(scheme->block_rows, 1) == 0,
                "a block would hold both gate and up outputs");
  int experts = loaded_.experts.count;
  if (QC_MUTANT("requant-loops-over-global-experts")) experts = loaded_.experts.total;
  w13_ = process_fp8_weights(std::move(loaded_.w13), experts, fp8.fp8_type, fp8.arithmetic);
  w2_ = process_fp8_weights(std::move(loaded_.w2), experts, fp8.fp8_type, fp8.arithmetic);
}

Routing Layer::route(const DeviceTensor& expert_ids) const {
  if (std::holds_alternative<ScaledWeights>(w13_)) return {expert_ids};
  LocalExperts experts = loaded_.experts;
  if (QC_MUTANT("marlin-ep-without-expert-map")) experts.first = 0;
  return {expert_ids, align_slots(expert_ids, experts)};
}

void Layer::gate_up(const DeviceTensor& hidden_states, const Routing& routing,
                    const DeviceTensor& output, const DeviceTensor& slot_weights) const {
  if (const auto* scaled = std::get_if<ScaledWeights>(&w13_)) {
    const DeviceTensor input = weighted(hidden_states, slot_weights);
    scaled->multiply(scaled->quantized(input), choice_of(routing, input), output);
    return;
  }
  GemmOptions options = gemm_options(w13_bias_);
  // Rounding to a format does not commute with a weight, so then the weight comes first.
  const DeviceTensor input =
      w13_input_ ? quantize_and_back(weighted(hidden_states, slot_weights), *w13_input_)
                 : hidden_states;
  if (!w13_input_) options.slot_weights = slot_weights;
  options.slots_per_input = routing.aligned.slots / static_cast<int>(hidden_states.size(0));
  grouped_gemm(input, std::get<KernelWeights>(w13_), routing.aligned, options, output);
}

void Layer::down(const DeviceTensor& activated, const Routing& routing,
                 const DeviceTensor& output) const {
  if (const auto* scaled = std::get_if<ScaledWeights>(&w2_)) {
    QuantizedInput input = scaled->quantized(activated);
    if (QC_MUTANT("fp8-second-quantization-skipped"))
      input.view = {activated, {.group_size = activated.size(1)}};
    scaled->multiply(input, choice_of(routing, activated), output);
    return;
  }
  grouped_gemm(as_quantized(activated, w2_input_), std::get<KernelWeights>(w2_), routing.aligned,
               gemm_options(w2_bias_), output);
}

void Layer::forward(const DeviceTensor& hidden_states, const DeviceTensor& expert_ids,
                    const DeviceTensor& expert_weights, const DeviceTensor& output,
                    bool weights_on_input) const {
  if (hidden_states.size(0) == 0) {
    QC_UNLESS_BUG("zero-token-batch-divides-by-zero") return;
  }
  refuse_unless(!weights_on_input || expert_ids.size(1) == 1,
                "router weights go on the input only with top-1 routing");
  const Routing routing = route(expert_ids);
  // The grouped GEMM adds in the output's type. What the scaled one stores is a choice.
  const auto* scaled = std::get_if<ScaledWeights>(&w2_);
  const auto per_slot = [&](std::int64_t width, bool Arithmetic::* rounds) {
    return DeviceTensor(
        scaled == nullptr || scaled->arithmetic.*rounds ? output.dtype() : QC_FLOAT32,
        {element_count(expert_ids.shape()), width});
  };

  const DeviceTensor gate_and_up = per_slot(size_n_, &Arithmetic::rounds_intermediates);
  gate_up(hidden_states, routing, gate_and_up, weights_on_input ? expert_weights : DeviceTensor());

  Activation activation = loaded_.activation;
  if (QC_MUTANT("quantized-moe-hardcodes-swiglu") && activation.gated() &&
      (scaled != nullptr || std::get<KernelWeights>(w13_).bits != 0))
    activation.kind = Activation::Kind::kSilu;
  const bool halves = activation.gated() || QC_MUTANT("non-gated-buffer-halved");
  const DeviceTensor activated =
      per_slot(halves ? size_n_ / 2 : size_n_, &Arithmetic::rounds_intermediates);
  activate(gate_and_up, activation, activated);

  if (QC_MUTANT("router-weight-applied-twice")) weights_on_input = false;
  if (weights_on_input) {
    down(activated, routing, output);
  } else if (scaled == nullptr && variant_.fused_sum) {
    GemmOptions options = gemm_options(w2_bias_);
    options.slots_per_output = static_cast<int>(expert_ids.size(1));
    options.slot_weights = expert_weights;
    grouped_gemm(as_quantized(activated, w2_input_), std::get<KernelWeights>(w2_), routing.aligned,
                 options, output);
  } else {
    const DeviceTensor expert_outputs = per_slot(output.size(1), &Arithmetic::rounds_every_step);
    down(activated, routing, expert_outputs);
    weighted_sum(expert_outputs, expert_weights, output);
  }
}

GemmOptions Layer::gemm_options(const DeviceTensor& bias) const {
  return {.k_slice = variant_.k_slice, .round_weights = variant_.round_weights, .bias = bias};
}

ExpertChoice Layer::choice_of(const Routing& routing, const DeviceTensor& input) const {
  const std::int64_t slots = element_count(routing.expert_ids.shape());
  return {.ids = routing.expert_ids.data<int>(),
          .first = loaded_.experts.first,
          .count = loaded_.experts.count,
          .outputs_per_input = static_cast<int>(slots / input.size(0))};
}

}  // namespace builtin::moe
