// Every layout in every exclude shape: what an implementation chooses, and what it then computes.

#include "suites/loading/model_under_test.hpp"
#include "suites/loading/properties.hpp"
#include "suites/loading/support.hpp"

namespace qc {
namespace {

bool is_loadable(const ExcludeShape& shape) {
  return !shape.partial;
}

/// A draft layer has the same modules as any other.
bool changes_outputs(const ExcludeShape& shape) {
  return is_loadable(shape) && shape.needs != ExcludeShape::Needs::kDraftLayer;
}

void chooses_as_stored(const Params& params, Trial& trial) {
  const GeneratedModel model(ModelCase::from(params));
  const ModelUnderTest subject(trial, model);
  const Reply reply = subject.resolve();
  subject.check_choices(reply);
  subject.check_shared_experts(reply);
}

void linears_match_reference(const Params& params, Trial& trial) {
  const GeneratedModel model(ModelCase::from(params));
  ModelUnderTest(trial, model, [&](const ModelModule& module) {
    // Vision block 1 goes with the float layer, and block 0 with its quantized neighbour.
    const Index layer = model.model_case().layer;
    const Index block = model.model_case().is_float_layer(layer) ? 1 : 0;
    return module.kind != ModuleKind::kExperts && module.layer == (module.vision ? block : layer);
  }).check_outputs();
}

void experts_match_reference(const Params& params, Trial& trial) {
  const GeneratedModel model(ModelCase::from(params));
  ModelUnderTest(trial, model, experts_of_layer(model.model_case())).check_outputs();
}

auto resolved_cases(bool (*wanted)(const ExcludeShape&)) {
  return [wanted](const Scope& scope) {
    scope.declaration.require({"loading.resolve"});
    return cases_or_skip(LoadingSupport(scope.declaration).choices(wanted));
  };
}

std::unique_ptr<CaseSpace> named_method_cases(const Scope& scope) {
  scope.declaration.require({"loading.resolve"});
  const LoadingSupport support(scope.declaration);
  if (support.named_methods().empty()) throw Skip("loading.methods is not declared");
  return cases_or_skip(support.choices(is_loadable, support.named_methods()));
}

auto run_cases(bool of_experts) {
  return [of_experts](const Scope& scope) {
    scope.declaration.require({"loading.load", "loading.forward"});
    const LoadingSupport support = LoadingSupport(scope.declaration).for_outputs();
    std::vector<LoadRequest> requests = support.named_methods();
    requests.insert(requests.begin(), LoadRequest());
    ModelChoices choices = support.choices(changes_outputs, requests);
    choices.tp = support.tp();
    choices.needs_experts = of_experts;
    choices.runs_modules = true;
    choices.every_pair = scope.tier > Tier::kQuick;
    return cases_or_skip(std::move(choices));
  };
}

}  // namespace

std::vector<Property> loading_exclusion_properties() {
  // The plain shapes have a property of their own, which stays green when the reading of some other
  // shape breaks, and goes red when a fix for one breaks these.
  const auto is_elaborate = [](const ExcludeShape& shape) {
    return is_loadable(shape) && !is_plain(shape);
  };
  return {
      {.id = "loading.plain_lists",
       .summary = "an empty list, exact names and shard names exclude just what they name",
       .cases = 1,
       .space = resolved_cases(is_plain),
       .check = chooses_as_stored},
      {.id = "loading.exclusion",
       .summary = "every other exclude shape excludes just what it means",
       .cases = 1,
       .space = resolved_cases(is_elaborate),
       .check = chooses_as_stored},
      {.id = "loading.named_method",
       .summary = "a method asked for by name is allowed, and excludes the same modules",
       .cases = 1,
       .space = named_method_cases,
       .check = chooses_as_stored},
      {.id = "loading.linear",
       .summary = "a layer's linear modules give the reference's output on every rank",
       .cases = 1,
       .space = run_cases(false),
       .check = linears_match_reference},
      {.id = "loading.experts",
       .summary = "a layer's experts give the reference's output",
       .cases = 1,
       .space = run_cases(true),
       .check = experts_match_reference},
  };
}

}  // namespace qc
