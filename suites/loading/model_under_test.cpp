#include "suites/loading/model_under_test.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "generators/model/linear_share.hpp"
#include "references/ops/moe.hpp"
#include "suites/common/layer_mistakes.hpp"
#include "suites/common/layer_under_test.hpp"
#include "suites/common/linear_mistakes.hpp"
#include "suites/common/loading_calls.hpp"

namespace qc {
namespace {

constexpr Index kMostModulesShown = 4;

std::string wrong_choice(const ModelModule& module, const Scheme& stored, DType dtype) {
  const StoredLinear& shard = module.shards.back();
  if (stored.quantized()) {
    return fmt::format("{} would stay float, but {} is stored as {}", module.name, shard.name,
                       stored.layout);
  }
  return fmt::format("{} would be quantized, but {} is stored as {} [{}, {}], with no scale",
                     module.name, shard.name, name_of(dtype), shard.rows, shard.cols);
}

}  // namespace

ModelUnderTest::ModelUnderTest(Trial& trial, const GeneratedModel& model, const Picker& to_run,
                               const GeneratedModel::Edit& edit)
    : trial_(trial),
      model_(model),
      directory_(trial.new_directory()),
      weights_(model.write(
          directory_,
          [&](const ModelModule& module) {
            return to_run && module.asked_about() && to_run(module);
          },
          edit)) {}

Reply ModelUnderTest::resolve(Index ep) const {
  std::vector<ModelModule> asked = model_.modules();
  std::erase_if(asked, [](const ModelModule& module) { return !module.asked_about(); });
  const ModelCase& model_case = model_.model_case();
  Call call = resolve_call(directory_, asked, model_case.request, model_case.tp);
  if (ep > 1) call.set("ep_size", ep);
  return trial_.invoke(std::move(call));
}

void ModelUnderTest::check_choices(const Reply& reply) const {
  Index asked = 0;
  Index wrong = 0;
  std::string examples;
  for (const ModelModule& module : model_.modules()) {
    if (!module.asked_about()) continue;
    ++asked;
    const Scheme& stored = model_.exclusion().scheme_of(module.shards.back());
    trial_.record(
        ExpectedFact{module.name, stored.quantized() ? "quantized( .*)?" : "float( .*)?"});
    if (choice_in(reply, module.name).quantized == stored.quantized()) continue;
    if (++wrong <= kMostModulesShown)
      examples += "\n" + wrong_choice(module, stored, model_.model_case().dtype);
  }
  trial_.expect(wrong == 0, FailureKind::kWrongChoice,
                fmt::format("{} of {} modules would be loaded wrongly{}", wrong, asked, examples),
                Cause{MistakeKind::kNameMatching,
                      "names of modules are matched wrongly against the config's lists"});
}

void ModelUnderTest::check_shared_experts(const Reply& reply) const {
  const ModelShape& shape = model_.model_case().shape;
  const auto fusing = trial_.declaration().words("loading.fused_shared_experts");
  if (std::ranges::count(fusing, shape.family->id) == 0) return;
  const auto vetoes = [&](const ModelModule& module) {
    return (module.role == Role::kExperts || module.role == Role::kSharedExpert) &&
           module.layer < shape.layers && model_.exclusion().quantized(module) != true;
  };
  const auto veto = std::ranges::find_if(model_.modules(), vetoes);
  const bool fusable = veto == model_.modules().end();
  for (const ModelModule& module : model_.modules()) {
    if (module.role != Role::kSharedExpert || module.layer >= shape.layers) continue;
    trial_.record(
        ExpectedFact{module.name, fusable ? R"(\S+ \S+ fused)" : R"((?!\S+ \S+ fused$).*)"});
    trial_.expect(
        (choice_in(reply, module.name).backend == "fused") == fusable, FailureKind::kWrongChoice,
        fusable
            ? module.name + " would not be fused, though all the model's own experts are quantized"
            : fmt::format("{} would be fused, though {} is float", module.name, veto->name));
  }
}

void ModelUnderTest::check_outputs() const {
  for (const ModelModule& module : model_.modules()) {
    if (!weights_.contains(module.name)) continue;
    if (module.kind == ModuleKind::kExperts) {
      check_experts(module);
    } else {
      check_linear(module);
    }
  }
}

Handle ModelUnderTest::load(const ModelModule& module, Index rank) const {
  const ModelCase& model_case = model_.model_case();
  return trial_.invoke(load_call(directory_, module, model_case.request, model_case.tp, rank))
      .handle;
}

void ModelUnderTest::check_linear(const ModelModule& module) const {
  const Tensor tokens = model_.tokens_for(module).hidden_states;
  const Index ranks = model_.model_case().tp;
  for (Index rank = 0; rank < ranks; ++rank) {
    const Handle handle = load(module, rank);
    const LinearShare share(module.kind, weights_.at(module.name), rank, ranks);
    const Tensor input = share.input_from(tokens);
    const Estimates expected = share.output_for(input, trial_.declaration().numerics("loading"));
    const Reply reply =
        trial_.invoke(Call("loading.forward", handle)
                          .input("input", input)
                          .output("output", input.dtype(), {expected.rows(), expected.cols()}));
    trial_.expect_within(
        reply.outputs.at("output").to_grid(), expected,
        {fmt::format("the output of {} on rank {}", module.name, rank), "token", "channel"},
        linear_hypotheses(module.kind, weights_.at(module.name), rank, ranks, input,
                          trial_.declaration().numerics("loading")));
  }
}

void ModelUnderTest::check_experts(const ModelModule& module) const {
  const RoutedTokens tokens = model_.tokens_for(module);
  const Index ranks = model_.model_case().tp;
  std::vector<Call> calls;
  calls.reserve(ranks);
  for (Index rank = 0; rank < ranks; ++rank)
    calls.emplace_back("loading.forward", load(module, rank));
  const Grid<double> sum = sum_over_ranks(trial_, calls, batch_of(tokens), "input");
  const auto reference = [&](const std::vector<Expert>& experts, const RoutedTokens& routed) {
    return MoeReference(routed.hidden_states.dtype(), trial_.declaration().numerics("loading"))
        .forward(experts, routed.hidden_states.to_grid(), routed.routing, {ranks});
  };
  const std::vector<Expert> experts = model_.experts_of(weights_.at(module.name));
  trial_.expect_within(sum, reference(experts, tokens),
                       {"the output of " + module.name, "token", "channel"},
                       layer_hypotheses(experts, tokens, {ranks}, reference));
}

Stops stops_before_inference(bool required) {
  // An assertion on a tensor's shape is how most engines stop here, and it does no harm.
  return {{"loading.resolve", "loading.load"}, {"loading.load"}, required};
}

ModelUnderTest::Picker experts_of_layer(const ModelCase& model_case) {
  return [layer = model_case.layer](const ModelModule& module) {
    return module.kind == ModuleKind::kExperts && module.layer == layer;
  };
}

}  // namespace qc
