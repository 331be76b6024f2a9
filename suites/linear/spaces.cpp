#include "suites/linear/spaces.hpp"

#include "suites/linear/linear_under_test.hpp"

namespace qc {

std::unique_ptr<LinearSpace> linear_cases(const Scope& scope, LinearChoices choices,
                                          LinearSpace::Filter wanted) {
  const LinearSupport support = linear_support(scope.declaration);
  if (support.schemes().empty()) throw Skip(support.why_no_schemes());
  if (choices.tp.empty()) choices.tp = {1};
  return std::make_unique<LinearSpace>(support, scope.tier, choices, std::move(wanted));
}

void add_dtype_edges(LinearSpace& space, LinearChoices besides, const std::string& label) {
  for (const DType dtype : space.choices().dtypes) {
    besides.dtypes = {dtype};
    space.add_edge(std::string(name_of(dtype)) + label, besides);
  }
}

Words layout_of(const Scheme& scheme) {
  return {scheme.layout};
}

Words activations_of(const Scheme& scheme) {
  return {activations_name(scheme.activations) + " activations"};
}

Words kernel_of(const Scheme& scheme) {
  return {scheme.activations ? scheme.layout + " with " + activations_name(scheme.activations)
                             : scheme.layout};
}

}  // namespace qc
