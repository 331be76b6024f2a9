#include "suites/harness/runner.hpp"

#include <algorithm>
#include <array>
#include <chrono>

#include "generators/random.hpp"

namespace qc {
namespace {

constexpr auto kCasesPerQuickCase = std::to_array<Index>({1, 4, 16, 64});
/// More failures of one property would tell nothing new.
constexpr Index kMostFailures = 5;

Params shrink(const Property& property, const CaseSpace& space, const Params& failing,
              Failure& failure, Implementation& implementation, double seconds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  // Each case that still hangs costs a whole time-out.
  const double step_seconds =
      failure.kind == FailureKind::kHang ? implementation.spec().timeout_seconds : 0;
  return shrink_case(space, failing, [&](const Params& candidate) {
    if (std::chrono::steady_clock::now() + std::chrono::duration<double>(step_seconds) >= deadline)
      return false;
    const std::optional<Failure> found = run_case(property, candidate, implementation).failure;
    if (!found || found->kind != failure.kind) return false;
    failure = *found;
    return true;
  });
}

void count_pass(const Evidence& evidence, PropertyResult& result) {
  ++result.passed;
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
  Index total = 0;
  for (const auto& [reason, count] : skips) total += count;
  return total;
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
  std::unique_ptr<CaseSpace> space;
  try {
    space = property.space({implementation.declaration(), options.tier, options.checkpoint});
  } catch (const Skip& skip) {
    result.skips[skip.what()] = 1;
    return result;
  }
  for (const std::string& name : space->edge_classes()) result.edge_counts.emplace_back(name, 0);
  const Index cases =
      options.cases.value_or(std::max(property.cases, std::ssize(result.edge_counts)) *
                             kCasesPerQuickCase.at(static_cast<std::size_t>(options.tier)));
  const auto seed = static_cast<Index>(Random(options.seed).fork(property.id).bits());

  for (Index index = 0; index < cases; ++index) {
    const Params params = generate_case(*space, seed, index);
    CaseResult outcome = run_case(property, params, implementation);
    count_edges(space->classify(params), result);
    if (!outcome.failure) {
      if (outcome.skipped_because) {
        ++result.skips[*outcome.skipped_because];
      } else {
        count_pass(outcome.evidence, result);
      }
      continue;
    }

    Failure& failure = *outcome.failure;
    if (std::ranges::none_of(result.findings, [&](const Finding& known) {
          return known.failure.kind == failure.kind;
        })) {
      const Params simplest =
          shrink(property, *space, params, failure, implementation, options.shrink_seconds);
      result.findings.push_back(
          investigate(property, simplest, failure, properties, implementation));
    }
    if ((++result.failed == kMostFailures || failure.kind == FailureKind::kHang) &&
        index + 1 < cases) {
      result.skips["the property had already failed"] = cases - index - 1;
      break;
    }
  }
  return result;
}

}  // namespace qc
