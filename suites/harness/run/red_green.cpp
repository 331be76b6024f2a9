#include "suites/harness/run/red_green.hpp"

namespace qc {
namespace {

using Group = RedGreenResult::Group RedGreenResult::*;

struct Outcome {
  /// Null if both sides passed, or one did not run.
  Group group = nullptr;
  /// Green's if it failed, or else red's.
  std::optional<Failure> failure;
  std::optional<std::string> skipped_because;
};

Outcome compare(const Property& property, const Params& params, Implementation& red,
                Implementation& green, const RunOptions& options) {
  const CaseResult before = run_case(property, params, red);
  const CaseResult after = run_case(property, params, green);
  if (before.skipped_because || after.skipped_because) {
    return {.skipped_because =
                before.skipped_because ? before.skipped_because : after.skipped_because};
  }
  if (after.evidence.declined && property.input != Input::kGenerated)
    return {.skipped_because = "green refuses it, outside the declaration"};
  if (!after.failure) return {before.failure ? &RedGreenResult::fixed : nullptr, before.failure};
  if (options.excuse_for(property, params, *after.failure, green.declaration()) != nullptr)
    return {};
  return {before.failure ? &RedGreenResult::failing_on_both : &RedGreenResult::regressed,
          after.failure};
}

}  // namespace

RedGreenResult run_red_and_green(const Property& property, std::span<const Property> properties,
                                 Implementation& red, Implementation& green,
                                 const RunOptions& options) {
  RedGreenResult result{property.id};
  std::optional<CasePlan> plan;
  try {
    // Or an operation that red lacks would count as a bug that green fixed.
    plan.emplace(property, red.declaration(), options);
    plan.emplace(property, green.declaration(), options);
  } catch (const Skip& skip) {
    result.skipped_because = skip.what();
    return result;
  }

  for (Index index = 0; index < plan->size(); ++index) {
    const Params params = plan->at(index);
    Outcome outcome = compare(property, params, red, green, options);
    if (outcome.skipped_because) {
      result.skipped_because = *outcome.skipped_because;
      continue;
    }
    ++result.cases;
    if (outcome.group == nullptr || ++(result.*outcome.group).count > 1) continue;

    Implementation& failing = outcome.group == &RedGreenResult::fixed ? red : green;
    const Params simplest =
        plan->shrink(params, *outcome.failure, failing.spec(), [&](const Params& candidate) {
          const Outcome again = compare(property, candidate, red, green, options);
          return again.group == outcome.group ? again.failure : std::nullopt;
        });
    (result.*outcome.group).witness =
        investigate(property, simplest, *outcome.failure, properties, failing);
  }
  return result;
}

}  // namespace qc
