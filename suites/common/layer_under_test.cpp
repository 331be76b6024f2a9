#include "suites/common/layer_under_test.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include <fmt/core.h>

#include "generators/cases/moe/checkpoint.hpp"
#include "generators/cases/moe/sample.hpp"
#include "references/formats/layouts/known_settings.hpp"
#include "references/ops/moe_forward.hpp"
#include "suites/moe/properties.hpp"
#include "suites/common/layer_mistakes.hpp"

namespace qc {
namespace {

Call one_call_form(const LayerSource& source) {
  const Checkpoint checkpoint(source.checkpoint);
  const Expert& expert = source.experts.front();
  const MoeLayer layer(checkpoint, source.layer, expert.activation);
  if (scales_divide(checkpoint.quantization_config()))
    throw Skip("moe.experts takes scales that multiply, and the checkpoint's divide");
  if (!layer.uniform()) throw Skip("moe.experts takes one scheme, and the layer has several");
  const Scheme& scheme = layer.scheme();
  if (layer.stacked() && scheme.layout != "gpt-oss-mxfp4")
    throw Skip("moe.experts takes experts that are stored one by one");
  Call call("moe.experts");
  call.set("layout", scheme.layout).set("bits", scheme.bits).set("group_size", scheme.group_size);
  call.set("symmetric", scheme.symmetric).set("act_order", scheme.act_order);
  call.set("intermediate", expert.intermediate()).set("block_rows", scheme.block_rows);
  set_activation(call, expert.activation);
  if (expert.gpt_oss) call.set("swiglu_limit", expert.gpt_oss->limit);
  for (const auto& [name, tensor] : layer.stacked_tensors()) call.input(name, tensor);
  return call;
}

/// These are matters for a model's code. They reach no kernel's gate, so are sent only if declared.
void require_declared(const MoeSupport& support, const std::vector<Expert>& experts,
                      Parallelism parallelism) {
  if (const auto objection = support.objection_to_split(parallelism, std::ssize(experts)))
    throw Skip("not declared: " + *objection);
  for (const MoeExtra extra : extras_of(experts.front().activation)) require_extra(support, extra);
}

}  // namespace

void set_activation(Call& call, const Activation& activation) {
  if (activation.kind != Activation::Kind::kSilu)
    call.set("activation", kActivationNames(activation.kind));
  if (activation.limit != 0) call.set("swiglu_limit", activation.limit);
}

LayerSource write_layer(Trial& trial, const MoeCase& moe_case,
                        const std::vector<ExpertFacts>& facts) {
  LayerSource source{trial.new_directory(), moe_case.layer, block_name(moe_case),
                     as_experts(facts)};
  write_moe_checkpoint(source.checkpoint, moe_case, facts);
  return source;
}

void require_whole_path(const Declaration& declaration) {
  if (declaration.offers("moe.load")) {
    declaration.require({"moe.forward"});
  } else if (declaration.withdrawn().contains("moe.experts")) {
    declaration.require({"moe.experts"});
  } else if (!declaration.offers("moe.experts")) {
    throw Skip("neither moe.experts nor moe.load is offered");
  }
}

Handle load_rank(Trial& trial, const LayerSource& source, Parallelism parallelism,
                 const Shard& shard) {
  const Handle handle = trial
                            .invoke(Call("moe.load")
                                        .set("checkpoint", source.checkpoint.string())
                                        .set("layer", source.layer)
                                        .set("block", source.block)
                                        .set("tp_size", parallelism.tp)
                                        .set("tp_rank", shard.tp_rank)
                                        .set("ep_size", parallelism.ep)
                                        .set("ep_rank", shard.ep_rank))
                            .handle;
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
    : trial_(trial), source_(source), parallelism_(parallelism) {
  require_whole_path(trial.declaration());
  require_declared(moe_support(trial.declaration()), source.experts, parallelism);
  if (!trial.declaration().offers("moe.load")) {
    if (parallelism.ranks() > 1) throw Skip("moe.experts has no ranks");
    calls_.push_back(one_call_form(source));
    return;
  }
  for (const Shard& shard : shards_of(source.experts, parallelism)) {
    calls_.emplace_back("moe.forward", load_rank(trial, source, parallelism, shard));
  }
}

Estimates LayerUnderTest::expected(const RoutedTokens& tokens) const {
  return reference(source_.experts, tokens);
}

void LayerUnderTest::check(const RoutedTokens& tokens, const Batch& sent) const {
  const Grid<double> actual = forward(sent);
  trial_.expect_within(actual, expected(tokens), kMoeOutput, suspects(tokens, &sent.topk_weights));
}

void LayerUnderTest::check_sample(const RoutedTokens& tokens, Index seed) const {
  const Expert& expert = source_.experts.front();
  const Index count = tokens.routing.tokens();
  const Index wanted =
      affordable_tokens(tokens.routing.top_k(), expert.hidden(), expert.intermediate());
  if (count <= wanted) return check(tokens);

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
  trial_.expect_within(rows_at(actual, rows), expected(sample), labels, suspects(sample));
}

Suspects LayerUnderTest::suspects(const RoutedTokens& tokens, const Tensor* sent_weights) const {
  return layer_suspects(source_.experts, tokens, parallelism_,
                        std::bind_front(&LayerUnderTest::reference, this), sent_weights);
}

Estimates LayerUnderTest::reference(const std::vector<Expert>& experts,
                                    const RoutedTokens& tokens) const {
  return moe_forward(experts, tokens.hidden_states.to_grid(), tokens.routing, parallelism_,
                     tokens.hidden_states.dtype(), trial_.declaration().numerics("moe"));
}

}  // namespace qc
