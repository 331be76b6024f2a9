#include "suites/common/layer_under_test.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include <fmt/core.h>

#include "generators/cases/moe/sample.hpp"
#include "generators/weights/exact.hpp"
#include "references/formats/methods/method.hpp"
#include "references/model/moe_layer.hpp"
#include "references/ops/linear.hpp"
#include "references/ops/moe.hpp"
#include "suites/common/layer_mistakes.hpp"
#include "suites/common/schemes.hpp"

namespace qc {
namespace {

/// A layer of the `fp8` keys also gets the attribute that says which FP8 the device has.
void set_activation_format(Call& call, const Scheme& scheme, const Declaration& declaration) {
  ask_for_activations(call, scheme);
  if (support_of(scheme, declaration).family != "fp8") return;
  call.set("fp8_type", scheme.activations->element == Element::kE2m1
                           ? declaration.words("fp8.moe.fp8_types").front()
                           : kElementNames(scheme.activations->element));
}

TensorMap stored_experts(const LayerSource& source) {
  const Checkpoint checkpoint(source.checkpoint);
  const MoeLayer layer(checkpoint, source.layer, source.experts.front().activation);
  if (scales_divide(checkpoint.quantization_config()))
    throw Skip("moe.experts takes scales that multiply, and the checkpoint's divide");
  if (!layer.uniform()) throw Skip("moe.experts takes one scheme, and the layer has several");
  if (layer.stacked() && !MoeCase{layer.scheme()}.is_gpt_oss())
    throw Skip("moe.experts takes experts that are stored one by one");
  return layer.stacked_tensors();
}

Call one_call_form(const LayerSource& source) {
  const Expert& expert = source.experts.front();
  Call call("moe.experts");
  describe_weights(call, source.scheme);
  call.set("intermediate", expert.intermediate());
  set_activation(call, expert.activation);
  for (const auto& [name, tensor] :
       source.tensors.empty() ? stored_experts(source) : source.tensors)
    call.input(name, tensor);
  return call;
}

/// Skips the case unless its activation and its TP/EP split are declared. Kernels validate neither,
/// so no refusal can be expected.
void require_declared(const MoeSupport& support, const std::vector<Expert>& experts,
                      Parallelism parallelism) {
  if (const auto unsupported_reason = support.unsupported_split(parallelism, std::ssize(experts)))
    throw Skip("not declared: " + *unsupported_reason);
  for (const MoeExtra extra : extras_of(experts.front().activation)) require_extra(support, extra);
}

}  // namespace

void set_activation(Call& call, const Activation& activation) {
  // The activation of gpt-oss comes with its layout.
  if (activation.kind != Activation::Kind::kSilu && activation.kind != Activation::Kind::kGptOss)
    call.set("activation", kActivationNames(activation.kind));
  if (activation.limit != 0) call.set("swiglu_limit", activation.limit);
}

Handle load_rank(Trial& trial, const LayerSource& source, Parallelism parallelism,
                 const Shard& shard) {
  Call call("moe.load");
  call.set("checkpoint", source.checkpoint.string())
      .set("layer", source.layer)
      .set("block", source.block);
  call.set("tp_size", parallelism.tp).set("tp_rank", shard.tp_rank);
  call.set("ep_size", parallelism.ep).set("ep_rank", shard.ep_rank);
  set_activation_format(call, source.scheme, trial.declaration());
  const Handle handle = trial.invoke(call).handle;
  if (trial.declaration().offers("moe.process")) trial.invoke(Call("moe.process", handle));
  return handle;
}

Grid<double> sum_over_ranks(Trial& trial, const std::vector<Call>& ranks, const Batch& batch,
                            const std::string& input_name) {
  const Tensor& x = batch.hidden_states;
  Grid<double> sum(x.shape()[0], x.shape()[1]);
  for (Call call : ranks) {
    call.input(input_name, x)
        .input("topk_ids", batch.topk_ids)
        .input("topk_weights", batch.topk_weights)
        .output("output", x.dtype(), x.shape());
    if (batch.weights_on_input) call.set("weights_on_input", true);
    const Tensor output = trial.invoke(call).outputs.at("output");
    for (Index position = 0; double& cell : sum.cells()) cell += output.at(position++);
  }
  return sum;
}

LayerUnderTest::LayerUnderTest(Trial& trial, const LayerSource& source, Parallelism parallelism)
    : trial_(trial), source_(source), parallelism_(parallelism), experts_(source.experts) {
  const Declaration& declaration = trial.declaration();
  const MoeSupport support = support_of(source.scheme, declaration);
  require_whole_path(declaration, support.family);
  require_declared(support, source.experts, parallelism);
  family_ = support.family;
  if (loads_checkpoints(declaration, family_)) {
    if (!source.tensors.empty()) throw Skip("an unpacked layout goes only to moe.experts");
    for (const Shard& shard : shards_of(source.experts, parallelism))
      calls_.emplace_back("moe.forward", load_rank(trial, source, parallelism, shard));
  } else {
    if (parallelism.ranks() > 1) throw Skip("moe.experts has no ranks");
    set_activation_format(calls_.emplace_back(one_call_form(source)), source.scheme, declaration);
  }
  for (Call& call : calls_) call.family = family_;
  follow_facts();
}

void LayerUnderTest::follow_facts() const {
  numerics_ = trial_.declaration().numerics(family_, trial_.facts());
  const auto quantizer = [&](const InputScale& stored) {
    return quantizer_used(trial_, family_, source_.scheme, stored);
  };
  const std::optional<Quantizer> first = quantizer(source_.input_scales.hidden_states);
  const std::optional<Quantizer> second = quantizer(source_.input_scales.activated);
  for (Expert& expert : experts_) {
    expert.gate.input = expert.up.input = first;
    expert.down.input = second;
  }
}

Grid<double> LayerUnderTest::forward(const Batch& batch) const {
  Grid<double> sum = sum_over_ranks(trial_, calls_, batch);
  follow_facts();
  return sum;
}

Estimates LayerUnderTest::expected(const RoutedTokens& tokens) const {
  return reference(experts_, tokens);
}

void LayerUnderTest::check(const RoutedTokens& tokens, const Batch& sent) const {
  const Grid<double> actual = forward(sent);
  trial_.expect_within(actual, expected(tokens), kMoeOutput,
                       hypotheses(tokens, &sent.topk_weights));
}

void LayerUnderTest::check_sample(const RoutedTokens& tokens, Index seed) const {
  const Expert& expert = source_.experts.front();
  const Index count = tokens.routing.tokens();
  const Index wanted =
      affordable_tokens(tokens.routing.top_k(), expert.hidden(), expert.intermediate());
  // Where all tokens share a scale, none can be left out of the reference.
  const auto& activations = source_.scheme.activations;
  const bool shared = activations && activations->by_tensor() && !activations->is_static;
  if (count <= wanted || shared) return check(tokens);

  const Grid<double> actual = forward(tokens);
  Labels labels = kMoeOutput;
  std::vector<Index>& rows = labels.sampled_rows;
  rows = sample_tokens(tokens.routing, wanted, Random(seed).fork("sample"));
  // It takes no reference to see a value that is not finite.
  const auto cells = actual.cells();
  const auto stray = std::ranges::find_if_not(cells, [](double x) { return std::isfinite(x); });
  const Index stray_row = (stray - cells.begin()) / actual.cols();
  if (stray_row < count && !std::ranges::binary_search(rows, stray_row))
    rows.insert(std::ranges::lower_bound(rows, stray_row), stray_row);

  trial_.note(fmt::format("a sample was compared: about {}% of {} tokens, each in every channel",
                          (200 * std::ssize(rows) / count + 1) / 2, count));
  const RoutedTokens sample = tokens_at(tokens, rows);
  trial_.expect_within(rows_at(actual, rows), expected(sample), labels, hypotheses(sample));
}

Hypotheses LayerUnderTest::hypotheses(const RoutedTokens& tokens,
                                      const Tensor* sent_weights) const {
  return layer_hypotheses(experts_, tokens, parallelism_,
                          std::bind_front(&LayerUnderTest::reference, this), sent_weights);
}

Estimates LayerUnderTest::reference(const std::vector<Expert>& experts,
                                    const RoutedTokens& tokens) const {
  const auto is_exact = [&](const Linear& layer, double input) {
    return stays_exact(numerics_of(layer, numerics_), layer.input, input);
  };
  const Expert& first = experts.front();
  // Only a layer that is asked to quantize its activations has them all of one size.
  const bool exact = source_.exact && (source_.scheme.activations || !first.down.input) &&
                     is_exact(first.up, kExactToken) &&
                     is_exact(first.down, kExactToken * kExactToken);
  std::vector<Expert> judged = experts;
  for (Expert& expert : judged) {
    if (!source_.exact || numerics_.truncating_accumulator) break;
    for (Linear* layer : {&expert.gate, &expert.up, &expert.down})
      layer->weights = with_exact_zero_points(layer->weights);
  }
  return MoeReference(exact ? DType::kF32 : tokens.hidden_states.dtype(), numerics_)
      .forward(judged, tokens.hidden_states.to_grid(), tokens.routing, parallelism_);
}

}  // namespace qc
