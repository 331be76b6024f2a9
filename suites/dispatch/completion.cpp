// Two prompts and four greedy steps each, with every product made by the implementation.

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "generators/cases/linear/completion_model.hpp"
#include "generators/space/product_space.hpp"
#include "suites/dispatch/properties.hpp"
#include "suites/dispatch/wmma_policy.hpp"

namespace qc {
namespace {

constexpr Index kSteps = 4;

/// A prefill or one step of decoding, as the reference has it.
struct Step {
  Tensor input;
  Estimates logits;
};

Index greedy(const Estimates& logits) {
  return std::ranges::max_element(logits.cells(), {}, &Estimate::value) - logits.cells().begin();
}

std::vector<Step> reference_completion(const SmallModel& model, const KquantReference& reference,
                                       DType dtype, Index prompt_length) {
  std::vector<Step> steps;
  std::vector<Estimates> outputs;
  std::vector<Index> tokens = SmallModel::prompt(prompt_length);
  for (Index position = 0; std::ssize(steps) < kSteps;) {
    const Tensor input = model.embed(tokens, position, dtype);
    const Estimates x = exactly(input.to_grid());
    outputs.push_back(reference.matmul(reference.activation(reference.matmul(x, *model.gate),
                                                            reference.matmul(x, *model.up), true),
                                       *model.down));
    steps.push_back({input, model.logits(outputs)});
    position += std::ssize(tokens);
    tokens = {greedy(steps.back().logits)};
  }
  return steps;
}

Tensor multiply(Trial& trial, const BlockMatrix& weights, const Tensor& input) {
  Tensor output;
  const auto call = [&] { output = call_matmul(trial, weights, input); };
  if (WmmaPolicy::is_declared(trial.declaration())) {
    WmmaPolicy(trial.declaration())
        .expect_launches(trial, weights.type(), input.shape().front(), weights.rows(), call);
  } else {
    call();
  }
  // An exported test has no model to make logits with, and judges each product.
  if (trial.is_tolerant()) {
    const KquantReference reference = KquantSupport(trial.declaration()).reference(input.dtype());
    trial.expect_within(output.to_grid(), reference.matmul(exactly(input.to_grid()), weights), {});
  }
  return output;
}

Estimates feed_forward(Trial& trial, const SmallModel& model, const Tensor& input) {
  const Tensor gate = multiply(trial, *model.gate, input);
  const Tensor up = multiply(trial, *model.up, input);
  const Tensor activated = Tensor::generate(input.dtype(), gate.shape(), [&](Index i) {
    return gate.at(i) / (1 + std::exp(-gate.at(i))) * up.at(i);
  });
  return exactly(multiply(trial, *model.down, activated).to_grid());
}

/// Each step is fed the reference's token, so a tie that falls the other way ends nothing.
void follow_completion(Trial& trial, const SmallModel& model, const std::vector<Step>& steps,
                       const std::string& process) {
  std::vector<Estimates> outputs;
  for (const Step& step : steps) {
    outputs.push_back(feed_forward(trial, model, step.input));
    const Estimates logits = model.logits(outputs);
    const std::string place = fmt::format("step {} after a prompt of {}{}", outputs.size(),
                                          outputs.front().rows(), process);
    trial.expect_within(values_of(logits), step.logits,
                        {.tensor = "the logits of " + place, .col = "token", .derived = true});
    // With every logit within its bound, nothing but a tie can change the token.
    if (greedy(logits) != greedy(step.logits))
      trial.note("a tie within the bound gave another token");
  }
}

void completes_as_reference(const Params& params, Trial& trial) {
  const SmallModel model(generated_block_type(params.text("type")),
                         generated_block_type(params.text("down_type")), Random(params.seed()));
  const KquantReference reference = KquantSupport(trial.declaration()).reference(params.dtype());
  const std::vector prompts{reference_completion(model, reference, params.dtype(), 16),
                            reference_completion(model, reference, params.dtype(), 37)};
  for (const std::vector<Step>& steps : prompts) follow_completion(trial, model, steps, "");

  if (!WmmaPolicy::is_declared(trial.declaration())) return trial.note("launches were not counted");
  const auto scalar = WmmaPolicy(trial.declaration()).forced_scalar(trial.spec());
  if (!scalar) return trial.note("there was no scalar process to compare");
  trial.in_new_worker(*scalar, [&](Trial& control) {
    for (const std::vector<Step>& steps : prompts)
      follow_completion(control, model, steps, ", in the scalar process");
  });
}

std::unique_ptr<CaseSpace> cases(const Scope& scope) {
  scope.declaration.require({"kquant.matmul"});
  const KquantSupport support(scope.declaration);
  // As a Q4_K_M file mixes them.
  const auto preferring = [&](const std::string& id) {
    return std::vector{support.has(block_type(id)) ? id : support.types.front()};
  };
  return std::make_unique<ProductSpace>(std::vector<ProductSpace::Axis>{
      {"type", preferring("q4_k")}, {"down_type", preferring("q6_k")}, {"dtype", support.dtypes}});
}

}  // namespace

Property kquant_completion_property() {
  return {.id = "kquant.completion",
          .summary = "a small model's logits, with WMMA in prefill and none in decode",
          .cases = 2,
          .space = cases,
          .check = completes_as_reference};
}

}  // namespace qc
