// The same weights under a config, or in files, that our encoders would not have written.

#include <algorithm>

#include <fmt/core.h>

#include "generators/methods/methods.hpp"
#include "generators/space/case_space.hpp"
#include "suites/loading/model_under_test.hpp"
#include "suites/loading/properties.hpp"
#include "suites/loading/support.hpp"

namespace qc {
namespace {

ListedSpace::Entry entry_for(const ConfigVariant& spelling, DType dtype) {
  const ModelCase model = small_model(spelling.scheme, model_family(spelling.family), dtype);
  const std::string id(spelling.id);
  return {model.params().set("spelling", id), id};
}

std::unique_ptr<CaseSpace> equivalent_cases(const Scope& scope) {
  scope.declaration.require({"loading.load", "loading.forward"});
  const DType dtype = scope.declaration.dtypes("loading").front();
  std::vector<ListedSpace::Entry> entries;
  for (const std::string& id : scope.declaration.words("loading.spellings"))
    entries.push_back(entry_for(find_by_id(equivalent_spellings(), id, "spelling"), dtype));
  if (entries.empty()) throw Skip("loading.spellings is not declared");
  return std::make_unique<ListedSpace>(std::move(entries));
}

void means_the_same(const Params& params, Trial& trial) {
  const GeneratedModel model(ModelCase::from(params));
  const ModelUnderTest subject(trial, model, [&](const ModelModule& module) {
    return !module.vision && module.kind == ModuleKind::kColumn &&
           module.layer == model.model_case().layer;
  });
  find_by_id(equivalent_spellings(), params.text("spelling"), "spelling")
      .apply_to(subject.directory());
  subject.check_outputs();
}

std::unique_ptr<CaseSpace> other_format_cases(const Scope& scope) {
  scope.declaration.require({"loading.resolve"});
  const LoadingSupport support(scope.declaration);
  support.require_refusal_of(kOtherFormats);
  std::vector<ListedSpace::Entry> entries;
  for (const ConfigVariant& format : other_formats())
    entries.push_back(entry_for(format, support.dtypes().front()));
  return std::make_unique<ListedSpace>(std::move(entries));
}

void refuses_other_format(const Params& params, Trial& trial) {
  const GeneratedModel model(ModelCase::from(params));
  const ModelUnderTest subject(trial, model);
  const std::string& format = params.text("spelling");
  find_by_id(other_formats(), format, "format").apply_to(subject.directory());
  trial.expect(trial.stop_in(stops_before_inference(true), [&] { subject.resolve(); }).has_value(),
               FailureKind::kWrongChoice,
               fmt::format("the config announces {}, and was accepted", format));
}

}  // namespace

std::vector<Property> loading_spelling_properties() {
  return {
      {.id = "loading.spellings",
       .summary = "another way to write the same checkpoint gives the same output",
       .cases = 1,
       .space = equivalent_cases,
       .check = means_the_same},
      {.id = "loading.other_formats",
       .summary = "a config that announces a format near to a layout is refused",
       .cases = 1,
       .space = other_format_cases,
       .check = refuses_other_format},
  };
}

}  // namespace qc
