// Checkpoints and requests that cannot work as they are. None may end in wrong numbers.

#include <algorithm>
#include <optional>

#include <fmt/core.h>

#include "generators/layouts/encoder.hpp"
#include "generators/space/case_space.hpp"
#include "generators/weights/matrix_maker.hpp"
#include "suites/harness/diagnosis/diagnoser.hpp"
#include "suites/loading/model_under_test.hpp"
#include "suites/loading/properties.hpp"
#include "suites/loading/support.hpp"

namespace qc {
namespace {

std::unique_ptr<CaseSpace> partial_cases(const Scope& scope) {
  scope.declaration.require(
      {scope.declaration.offers("loading.load") ? "loading.forward" : "loading.resolve"});
  return cases_or_skip(LoadingSupport(scope.declaration).choices(&ExcludeShape::partial));
}

void refuses_partly_excluded(const Params& params, Trial& trial) {
  const GeneratedModel model(ModelCase::from(params));
  const auto is_mixed = [&](const ModelModule& module) {
    return !model.exclusion().quantized(module).has_value();
  };
  const auto mixed = std::ranges::find_if(model.modules(), is_mixed);
  if (mixed == model.modules().end()) throw InputError("the case has no partly excluded module");
  const ModelUnderTest subject(trial, model, is_mixed);
  const bool loads = trial.declaration().offers("loading.load");
  const std::optional<Failure> stop = trial.stop_in(stops_before_inference(!loads), [&] {
    if (trial.declaration().offers("loading.resolve")) subject.resolve();
    if (loads) subject.check_outputs();
  });
  trial.expect(stop || loads, FailureKind::kWrongChoice,
               mixed->name + " is only partly excluded and has no fused form, but was accepted");
  if (!stop) return;
  // Engines rename prefixes, so only the end of the name is looked for.
  const bool named =
      std::string(stop->what()).find(mixed->name.substr(mixed->name.find("layers."))) !=
      std::string::npos;
  trial.note(named ? "refused, naming the module" : "refused, without naming the module");
}

ModelChoices exact_name_choices(const LoadingSupport& support) {
  return support.choices([](const ExcludeShape& shape) { return shape.id == "exact-names"; });
}

/// The first declared family with experts, or null.
const ModelFamily* family_with_experts(const ModelChoices& choices) {
  for (const std::string& id : choices.families) {
    const ModelFamily& family = model_family(id);
    if (family.has_experts() && !family.is_gpt_oss()) return &family;
  }
  return nullptr;
}

std::unique_ptr<CaseSpace> incomplete_cases(const Scope& scope) {
  scope.declaration.require({"loading.load", "loading.forward"});
  const LoadingSupport support = LoadingSupport(scope.declaration).for_outputs();
  support.require_refusal_of(kMissingTensors);
  const ModelChoices choices = exact_name_choices(support);
  const ModelFamily* family = family_with_experts(choices);
  if (family == nullptr || choices.combinations.empty())
    throw Skip("exact-names is not declared for a family with experts");
  const DType dtype = support.dtypes().front();
  std::vector<ListedSpace::Entry> entries;
  for (const ModelCombination& combination : choices.combinations) {
    // With act-order and zero points, if it can have them, every tensor of a layout matters.
    const Scheme& scheme = *std::ranges::max_element(
        combination.schemes, {},
        [](const Scheme& one) { return std::pair(one.act_order, !one.weights.symmetric); });
    ModelCase model = small_model(scheme, *family, dtype);
    // Two groups in a row, or a map would say nothing.
    if (scheme.act_order)
      model.shape.hidden = model.shape.width = model.shape.expert_width =
          std::max(model.shape.hidden, 2 * scheme.weights.group_size);
    const QuantizedMatrix sample =
        MatrixMaker(scheme, dtype, Random(0)).dense(model.shape.width, model.shape.hidden);
    for (const auto& [suffix, tensor] : encoder_of(scheme.layout).encode(sample, dtype))
      entries.push_back(
          {model.params().set("missing", suffix), scheme.layout + " without " + suffix});
  }
  return std::make_unique<ListedSpace>(std::move(entries));
}

void refuses_incomplete(const Params& params, Trial& trial) {
  const GeneratedModel model(ModelCase::from(params));
  std::vector<const ModelModule*> candidates;
  for (const ModelModule& module : model.modules()) {
    if (module.asked_about() && !module.vision && module.layer == model.model_case().layer)
      candidates.push_back(&module);
  }
  Random random = Random(params.seed()).fork("missing");
  const ModelModule& module = *candidates[random.below(std::ssize(candidates))];
  const std::string missing =
      module.shards[random.below(std::ssize(module.shards))].name + "." + params.text("missing");
  const ModelUnderTest subject(
      trial, model, [&](const ModelModule& other) { return &other == &module; },
      [&](TensorMap& tensors) {
        if (tensors.erase(missing) == 0) throw InputError("the case has no tensor " + missing);
      });
  try {
    trial.note(trial.stop_in(stops_before_inference(false), [&] { subject.check_outputs(); })
                   ? "refused"
                   : "right without the tensor");
  } catch (const Failure& failure) {
    throw Failure(failure.kind, failure.operation,
                  fmt::format("{}\nthe checkpoint has no {}, so loading should have been refused",
                              failure.what(), missing),
                  of_unloaded_tensor(failure));
  }
}

/// Experts of two blocks, which at most two ranks can share.
std::unique_ptr<CaseSpace> rank_cases(const Scope& scope) {
  scope.declaration.require({"loading.resolve"});
  const LoadingSupport support(scope.declaration);
  support.require_refusal_of(kUnevenRanks);
  const ModelChoices choices = exact_name_choices(support);
  const ModelFamily* family = family_with_experts(choices);
  for (const ModelCombination& combination : choices.combinations) {
    const auto in_blocks = std::ranges::find_if(
        combination.schemes, [](const Scheme& scheme) { return scheme.weights.block_rows > 1; });
    if (family == nullptr || in_blocks == combination.schemes.end()) continue;
    std::vector<ListedSpace::Entry> entries;
    for (const Index tp : {2, 4}) {
      ModelCase model = small_model(*in_blocks, *family, support.dtypes().front(), tp);
      model.shape.experts = tp;
      model.shape.expert_width = 2 * in_blocks->weights.block_rows;
      for (Index ep = 1; ep <= tp; ++ep)
        entries.push_back({model.params().set("ep", ep), fmt::format("TP {} with EP {}", tp, ep)});
    }
    return std::make_unique<ListedSpace>(std::move(entries));
  }
  throw Skip("no scheme with scales for blocks is declared for a family with experts");
}

void refuses_uneven_ranks(const Params& params, Trial& trial) {
  const GeneratedModel model(ModelCase::from(params));
  const ModelCase& model_case = model.model_case();
  const Index ep = params.size("ep");
  const ModelUnderTest subject(trial, model);
  std::string fault;
  if (model_case.tp % ep != 0) {
    fault = fmt::format("{} ranks do not form {} equal groups", model_case.tp, ep);
  } else if (model_case.shape.expert_width %
                 (model_case.tp / ep * std::max<Index>(model_case.scheme.weights.block_rows, 1)) !=
             0) {
    fault = "a rank's share of an expert ends inside a block of scales";
  }
  if (fault.empty()) return subject.check_choices(subject.resolve(ep));
  trial.expect(
      trial.stop_in(stops_before_inference(true), [&] { subject.resolve(ep); }).has_value(),
      FailureKind::kWrongChoice, "the request was accepted, though " + fault);
}

}  // namespace

std::vector<Property> loading_refusal_properties() {
  return {
      {.id = "loading.partial",
       .summary = "a partly excluded fused module is refused before inference, or right",
       .cases = 1,
       .space = partial_cases,
       .check = refuses_partly_excluded},
      {.id = "loading.incomplete",
       .summary = "a module that lacks a tensor is refused before inference, or right",
       .cases = 1,
       .space = incomplete_cases,
       .check = refuses_incomplete},
      {.id = "loading.ranks",
       .summary = "ranks that cannot share the experts out are refused, and no others",
       .cases = 1,
       .space = rank_cases,
       .check = refuses_uneven_ranks},
  };
}

}  // namespace qc
