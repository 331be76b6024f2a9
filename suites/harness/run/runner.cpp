#include "suites/harness/run/runner.hpp"

#include <string_view>

#include <fmt/core.h>

#include "suites/harness/diagnosis/explain.hpp"
#include "suites/harness/worker/protocol.hpp"

namespace qc {
namespace {

constexpr Index kReruns = 4;

CaseResult check_case(const Property& property, const Params& params,
                      Implementation& implementation, bool explain) {
  CaseResult result;
  Trial trial(implementation, params.seed(), explain);
  try {
    property.check(params, trial);
    result.evidence = trial.evidence();
    trial.expect(result.evidence.checks > 0 || result.evidence.declined, FailureKind::kWeakCase,
                 "the property expected nothing of this case");
    // A generator picks data that keep bounds tight. A checkpoint's weights are as they come.
    const bool given = property.input == Input::kSafetensors || property.input == Input::kGguf;
    trial.expect(!given || result.evidence.slack < 1, FailureKind::kWeakCase,
                 fmt::format("the median bound is {:.0f}% of the value, so this case checks "
                             "almost nothing",
                             100 * result.evidence.slack));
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

/// A worker also dies or hangs when its device goes away. The next one then finds none.
void require_device(const Failure& failure, Implementation& implementation) {
  try {
    implementation.invoke(Call(protocol::kReleaseOperation));
  } catch (const Unavailable& unavailable) {
    throw DeviceLost(
        fmt::format("{} {}\nand now {}", failure.operation, failure.what(), unavailable.what()));
  } catch (const Failure&) {
    return;  // It started, so it has a device.
  }
}

std::optional<std::pair<std::string, Failure>> first_failing_stage(
    const Property& property, const Params& params, std::span<const Property> properties,
    Implementation& implementation) {
  for (const std::string& id : property.stages) {
    const Property& stage = find_by_id(properties, id, "property");
    try {
      stage.space({implementation.declaration()});
    } catch (const Skip&) {
      continue;
    }
    if (const std::optional<Failure> found = run_case(stage, params, implementation, true).failure)
      return std::pair(id, *found);
  }
  return std::nullopt;
}

std::string text_or_nothing(const Params& params, std::string_view name) {
  return params.has(name) ? to_string(params.value(name)) : "";
}

}  // namespace

CaseResult run_case_in_place(const Property& property, const Params& params,
                             Implementation& implementation, bool explain) {
  try {
    return check_case(property, params, implementation, explain);
  } catch (const Unavailable& unavailable) {
    // From a worker's replacement: the first one could run.
    throw DeviceLost(unavailable.what());
  }
}

CaseResult run_case(const Property& property, const Params& params, Implementation& implementation,
                    bool explain) {
  CaseResult result = run_case_in_place(property, params, implementation, explain);
  if (!result.failure) return result;
  const FailureKind kind = result.failure->kind;
  if (kind == FailureKind::kCrash || kind == FailureKind::kHang)
    require_device(*result.failure, implementation);
  // A write that went astray may have landed beyond the guards.
  if (kind == FailureKind::kWrongValues) implementation.replace_worker_if_cheap();
  return result;
}

Finding investigate(const Property& property, const Params& params, const Failure& failure,
                    std::span<const Property> properties, Implementation& implementation) {
  Finding finding{property.id, params, to_string(params), failure};
  // A hang costs a whole time-out, and a layer of real size may cost minutes.
  const bool is_slow = failure.kind == FailureKind::kHang || property.input != Input::kGenerated;
  for (const Index runs = 1 + (is_slow ? 1 : kReruns); finding.runs < runs; ++finding.runs) {
    if (run_case(property, params, implementation).failure) ++finding.failing_runs;
  }
  if (failure.kind == FailureKind::kHang) return finding;

  finding.stage = first_failing_stage(property, params, properties, implementation);
  finding.failure = explained(property, params, failure,
                              finding.stage ? &finding.stage->second : nullptr, implementation);
  if (failure.kind == FailureKind::kWrongValues) implementation.replace_worker_if_cheap();
  return finding;
}

PropertyRun::PropertyRun(const Property& property, std::span<const Property> properties,
                         Implementation& implementation, const RunOptions& options)
    : property_(property),
      properties_(properties),
      implementation_(implementation),
      options_(options),
      plan_(property, implementation.declaration(), options) {}

PropertyResult PropertyRun::empty_result() const {
  PropertyResult result{.id = property_.id,
                        .planned = plan_.size(),
                        .real_model = property_.input != Input::kGenerated};
  for (const std::string& name : plan_.edge_classes()) result.edge_counts.emplace_back(name, 0);
  return result;
}

CaseOutcome PropertyRun::run(Index index) const {
  const Params params = plan_.at(index);
  const CaseResult result = run_case(property_, params, implementation_);
  CaseOutcome outcome{
      .skipped_because = result.skipped_because,
      .evidence = result.evidence,
      .edges = plan_.classify(params),
      .cell = {text_or_nothing(params, "layout"), text_or_nothing(params, "exclude")}};
  if (result.skipped_because && !result.failure) return outcome;

  const std::vector<ExpectedFailure>& expected = options_.expected;
  if (!result.failure) {
    for (Index entry = 0; entry < std::ssize(expected); ++entry) {
      if (expected[entry].covers(property_.id, params)) outcome.entries.push_back(entry);
    }
  } else if (const ExpectedFailure* excuse = excuse_for(params, *result.failure)) {
    outcome.excused_by = excuse->link;
    outcome.entries = {excuse - expected.data()};
  } else {
    outcome.finding = {property_.id, params, to_string(params), *result.failure};
  }
  return outcome;
}

Finding PropertyRun::study(Index index, Failure failure) const {
  const Params simplest =
      plan_.shrink(plan_.at(index), failure, implementation_.spec(), [&](const Params& params) {
        const std::optional<Failure> found = run_case(property_, params, implementation_).failure;
        return found && excuse_for(params, *found) == nullptr ? found : std::nullopt;
      });
  return investigate(property_, simplest, failure, properties_, implementation_);
}

const ExpectedFailure* PropertyRun::excuse_for(const Params& params, const Failure& failure) const {
  return options_.excuse_for(property_, params, failure, implementation_.declaration());
}

PropertyResult run_property(const Property& property, std::span<const Property> properties,
                            Implementation& implementation, const RunOptions& options) {
  std::optional<PropertyRun> cases;
  try {
    cases.emplace(property, properties, implementation, options);
  } catch (const Skip& skip) {
    return {.id = property.id, .skips = {{skip.what(), 1}}};
  }
  PropertyResult result = cases->empty_result();
  for (Index index = 0; index < result.planned; ++index) {
    if (result.has_failed_enough() || (options.first_failure_only && result.failed > 0)) {
      result.skips[kAlreadyFailed] = result.planned - index;
      break;
    }
    if (result.add(index, cases->run(index)) && !options.first_failure_only)
      result.findings.back() = cases->study(index, result.findings.back().failure);
  }
  return result;
}

}  // namespace qc
