#include "suites/harness/runner.hpp"

#include <algorithm>

namespace qc {
namespace {

/// More failures of one property would tell nothing new.
constexpr Index kMostFailures = 5;

template <class Counts>
Index total_of(const Counts& counts) {
  Index total = 0;
  for (const auto& [key, count] : counts) total += count;
  return total;
}

void count_pass_or_skip(const CaseResult& outcome, const Params& params, const RunOptions& options,
                        PropertyResult& result) {
  if (outcome.skipped_because) {
    ++result.skips[*outcome.skipped_because];
    return;
  }
  ++result.passed;
  for (const ExpectedFailure& entry : options.expected) {
    if (entry.covers(result.id, params)) result.passed_despite.insert(&entry);
  }
  const Evidence& evidence = outcome.evidence;
  if (evidence.declined) ++result.declined;
  for (const std::string& note : evidence.notes) ++result.notes[note];
  result.worst_ratio = std::max(result.worst_ratio, evidence.worst_ratio);
  if (evidence.slack > 0) result.slacks.push_back(evidence.slack);
}

void count_edges(const std::vector<std::string>& classes, PropertyResult& result) {
  for (auto& [name, count] : result.edge_counts) count += std::ranges::count(classes, name);
}

}  // namespace

CaseResult run_case(const Property& property, const Params& params, Implementation& implementation,
                    bool explain) {
  CaseResult result;
  Trial trial(implementation, params.seed(), explain);
  try {
    property.check(params, trial);
    result.evidence = trial.evidence();
    trial.expect(result.evidence.checks > 0 || result.evidence.declined, FailureKind::kWeakCase,
                 "the property expected nothing of this case");
  } catch (const Failure& failure) {
    result.failure = failure;
  } catch (const Skip& skip) {
    result.skipped_because = skip.what();
  }
  try {
    implementation.release_all();
  } catch (const Failure& failure) {
    if (!result.failure) result.failure = failure;
  }
  return result;
}

Finding investigate(const Property& property, const Params& params, const Failure& failure,
                    std::span<const Property> properties, Implementation& implementation) {
  Finding finding{property.id, params, property.describe(params), failure};
  if (failure.kind == FailureKind::kHang) return finding;

  if (failure.kind == FailureKind::kWrongValues) {
    const std::optional<Failure> explained =
        run_case(property, params, implementation, true).failure;
    if (explained && explained->kind == failure.kind) finding.failure = *explained;
  }
  for (const std::string& id : property.stages) {
    const Property& stage = find_by_id(properties, id, "property");
    try {
      stage.space({implementation.declaration()});
    } catch (const Skip&) {
      continue;
    }
    if (const std::optional<Failure> found =
            run_case(stage, params, implementation, true).failure) {
      finding.stage.emplace(id, *found);
      break;
    }
  }
  return finding;
}

Index PropertyResult::skipped() const {
  return total_of(skips);
}

Index PropertyResult::expected_failures() const {
  return total_of(failed_as_expected);
}

std::vector<std::string> PropertyResult::missed_edges() const {
  std::vector<std::string> missed;
  for (const auto& [name, count] : edge_counts) {
    if (count == 0 && failed == 0) missed.push_back(name);
  }
  return missed;
}

PropertyResult run_property(const Property& property, std::span<const Property> properties,
                            Implementation& implementation, const RunOptions& options) {
  PropertyResult result{property.id};
  std::optional<CasePlan> plan;
  try {
    plan.emplace(property, implementation.declaration(), options);
  } catch (const Skip& skip) {
    result.skips[skip.what()] = 1;
    return result;
  }
  for (const std::string& name : plan->space().edge_classes())
    result.edge_counts.emplace_back(name, 0);
  const auto excuse_for = [&](const Params& params, const Failure& failure) {
    return options.excuse_for(property, params, failure, implementation.declaration());
  };
  const auto unexpected_failure = [&](const Params& params) {
    const std::optional<Failure> found = run_case(property, params, implementation).failure;
    return found && excuse_for(params, *found) == nullptr ? found : std::nullopt;
  };

  for (Index index = 0; index < plan->size(); ++index) {
    const Params params = plan->at(index);
    CaseResult outcome = run_case(property, params, implementation);
    count_edges(plan->space().classify(params), result);
    if (!outcome.failure) {
      count_pass_or_skip(outcome, params, options, result);
      continue;
    }
    Failure& failure = *outcome.failure;
    if (const ExpectedFailure* entry = excuse_for(params, failure)) {
      ++result.failed_as_expected[entry];
      continue;
    }

    const auto same_kind = [&](const Finding& known) { return known.failure.kind == failure.kind; };
    if (options.first_failure_only) {
      result.findings.push_back({property.id, params, property.describe(params), failure});
    } else if (std::ranges::none_of(result.findings, same_kind)) {
      const Params simplest =
          plan->shrink(params, failure, implementation.spec(), unexpected_failure);
      result.findings.push_back(
          investigate(property, simplest, failure, properties, implementation));
    }
    const bool enough = ++result.failed == kMostFailures || options.first_failure_only ||
                        failure.kind == FailureKind::kHang;
    if (enough && index + 1 < plan->size()) {
      result.skips["the property had already failed"] = plan->size() - index - 1;
      break;
    }
  }
  return result;
}

}  // namespace qc
