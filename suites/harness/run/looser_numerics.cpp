#include "suites/harness/run/looser_numerics.hpp"

#include <algorithm>
#include <chrono>

#include <fmt/format.h>

#include "suites/harness/diagnosis/diagnoser.hpp"
#include "suites/harness/run/runner.hpp"

namespace qc {

Words numerics_candidates() {
  Words all = ids_of(numerics_presets());
  const std::string loosest = all.back();
  for (const std::string& preset : {std::string(kDefaultNumerics), loosest}) {
    for (const Numerics& addition : numerics_additions())
      all.push_back(fmt::format("{} {}", preset, addition.id));
  }
  return all;
}

std::string numerics_that_pass(const Property& property, const std::vector<Params>& cases,
                               Implementation& implementation) {
  const auto deadline = std::chrono::steady_clock::now() + kSearchBudget;
  const auto run_as = [&](const std::string& numerics, const Params& params) {
    CaseResult result;
    implementation.with_numerics(numerics,
                                 [&] { result = run_case(property, params, implementation); });
    return result;
  };

  // A bug seldom passes with all permitted at once, so one run is all that most failures cost.
  const Words everything = ids_of(numerics_presets(), numerics_additions());
  const CaseResult loosest = run_as(fmt::format("{}", fmt::join(everything, " ")), cases.back());
  if (loosest.failure && loosest.failure->kind != FailureKind::kWeakCase) return "";

  for (const std::string& numerics : numerics_candidates()) {
    if (std::chrono::steady_clock::now() >= deadline) break;
    const auto passes = [&](const Params& params) {
      const CaseResult result = run_as(numerics, params);
      return !result.failure && !result.skipped_because;
    };
    if (std::ranges::all_of(cases, passes)) return numerics;
  }
  return "";
}

}  // namespace qc
