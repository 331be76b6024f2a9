#include "suites/harness/run/runner.hpp"

#include <algorithm>
#include <string_view>

#include <fmt/format.h>

#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/diagnosis/explanation.hpp"
#include "suites/harness/diagnosis/trigger.hpp"
#include "suites/harness/run/looser_numerics.hpp"
#include "suites/harness/worker/protocol.hpp"

namespace qc {
namespace {

constexpr Index kReruns = 4;

/// Keeps the worker after wrong values, for experiments on what it carries from launch to launch.
CaseResult run_in_place(const Property& property, const Params& params,
                        Implementation& implementation, const TrialOptions& options) try {
  CaseResult result;
  Trial trial(implementation, params.seed(), options);
  try {
    property.check(params, trial);
    result.evidence = trial.evidence();
    trial.expect(result.evidence.checks > 0 || result.evidence.declined, FailureKind::kWeakCase,
                 "the property expected nothing of this case");
    // A generator picks data that keep bounds tight. A checkpoint's weights are as they come.
    const bool given = property.input == Input::kSafetensors || property.input == Input::kGguf;
    // Its cases are not independent either, which the test of gain needs.
    if (given) result.evidence.gains.clear();
    trial.expect(!given || result.evidence.slack < 1, FailureKind::kWeakCase,
                 fmt::format("the median bound is {:.0f}% of the value, so this case checks "
                             "almost nothing",
                             100 * result.evidence.slack));
  } catch (const Failure& failure) {
    result.failure = failure;
    result.failure->diagnosis.kernel = trial.kernel();
    result.evidence.kernels = trial.evidence().kernels;
  } catch (const Skip& skip) {
    result.skipped_because = skip.what();
  }
  result.evidence.instructions = trial.evidence().instructions;
  try {
    implementation.release_all();
  } catch (const Failure& failure) {
    if (!result.failure) result.failure = failure;
  }
  return result;
} catch (const Unavailable& unavailable) {
  // From a worker's replacement: the first one could run.
  throw DeviceLost(unavailable.what());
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

std::optional<std::pair<std::string, Failure>> first_failing_stage(const Property& property,
                                                                   const Params& params,
                                                                   Implementation& implementation) {
  for (const std::string& id : property.stages) {
    const Property& stage = property_named(id);
    try {
      stage.space({implementation.declaration()});
    } catch (const Skip&) {
      continue;
    }
    if (const std::optional<Failure> found = run_case(stage, params, implementation).failure)
      return std::pair(id, *found);
  }
  return std::nullopt;
}

/// Whether it fails every time, by its values, and no mistake but too little precision is named.
bool may_be_rounding(const Finding& finding) {
  const std::optional<Cause>& cause = finding.failure.diagnosis.cause;
  return finding.failure.kind == FailureKind::kWrongValues &&
         finding.failing_runs == finding.runs && (!cause || cause->kind == MistakeKind::kOverflow);
}

std::string text_or_nothing(const Params& params, std::string_view name) {
  return params.has(name) ? to_string(params.value(name)) : "";
}

}  // namespace

CaseResult run_case(const Property& property, const Params& params, Implementation& implementation,
                    const TrialOptions& options) {
  CaseResult result = run_in_place(property, params, implementation, options);
  if (!result.failure) return result;
  const FailureKind kind = result.failure->kind;
  // No second worker is started under a debugger.
  if ((kind == FailureKind::kCrash || kind == FailureKind::kHang) &&
      !implementation.spec().debugging)
    require_device(*result.failure, implementation);
  // A write that went astray may have landed beyond the guards.
  if (kind == FailureKind::kWrongValues) implementation.replace_worker_if_cheap();
  return result;
}

Finding investigate(const Property& property, const Params& params, const Failure& failure,
                    Implementation& implementation, std::chrono::seconds trigger_budget) {
  Finding finding{property.id, params, to_string(params), failure};
  // A hang costs a whole time-out, and a layer of real size may cost minutes.
  const bool is_slow = failure.kind == FailureKind::kHang || property.input != Input::kGenerated;
  for (const Index runs = 1 + (is_slow ? 1 : kReruns); finding.runs < runs; ++finding.runs) {
    if (run_case(property, params, implementation).failure) ++finding.failing_runs;
  }
  if (failure.kind == FailureKind::kHang) return finding;

  finding.stage = first_failing_stage(property, params, implementation);
  const Rerun rerun = [&](const Params& changed, const TrialOptions& options) {
    return run_in_place(property, changed, implementation, options);
  };
  Rerun at_stage;
  if (finding.stage) {
    at_stage = [&](const Params& changed, const TrialOptions& options) {
      return run_in_place(property_named(finding.stage->first), changed, implementation, options);
    };
  }
  const UsualValues usual(property, params, implementation.declaration());
  finding.failure = explained(params, failure, usual, rerun, at_stage);
  if (failure.kind == FailureKind::kWrongValues) implementation.replace_worker_if_cheap();

  // A flaky case passes whatever is changed, and a checkpoint's sizes cannot be.
  if (trigger_budget.count() == 0 || finding.failing_runs < finding.runs || usual.empty())
    return finding;
  const Trigger trigger = find_trigger(
      params, failure, usual, trigger_budget,
      [&](const Params& varied) { return run_case(property, varied, implementation); });
  finding.trigger = to_string(trigger);
  finding.entry = proposed_entry(property.id, params, failure.kind, trigger.narrowest(),
                                 implementation.declaration());
  return finding;
}

Runner::Runner(const Property& property, std::vector<Implementation*> implementations,
               const RunOptions& options)
    : property_(property), implementations_(std::move(implementations)), options_(options) {
  try {
    // For each, or an operation that one of them lacks would count as a difference between them.
    for (const Implementation* implementation : implementations_)
      plan_.emplace(property, implementation->declaration(), options);
  } catch (const Skip& skip) {
    skipped_because_ = skip.what();
  }
}

CaseRun Runner::run(const Params& params) const {
  const auto start = std::chrono::steady_clock::now();
  CaseRun ran{params};
  for (Implementation* implementation : implementations_)
    ran.results.push_back(run_case(property_, params, *implementation));
  ran.taken = std::chrono::steady_clock::now() - start;
  return ran;
}

void Runner::run_until(const std::function<bool(const CaseRun&)>& stop, Index patience) const {
  for (Index index = 0; plan_ && index < plan().size() * patience; ++index) {
    if (stop(run(plan().at(index)))) return;
  }
}

PropertyResult Runner::empty_result() const {
  if (!plan_) return {.id = property_.id, .skips = {{skipped_because_, 1}}};
  PropertyResult result{.id = property_.id,
                        .planned = plan().size(),
                        .real_model = property_.input != Input::kGenerated};
  for (const std::string& name : plan().edge_classes()) result.edge_counts.emplace_back(name, 0);
  return result;
}

CaseOutcome Runner::outcome_of(const CaseRun& ran) const {
  const Params& params = ran.params;
  const CaseResult& result = ran.results.back();
  CaseOutcome outcome{.skipped_because = result.skipped_because,
                      .evidence = result.evidence,
                      .edges = plan().classify(params),
                      .cell = {text_or_nothing(params, property_.coverage.rows),
                               text_or_nothing(params, property_.coverage.columns)}};
  // They are one note, since a summary shows only the commonest few.
  if (const Words sentences = plan().substitutions(); !sentences.empty())
    outcome.evidence.notes.insert(fmt::format("{}", fmt::join(sentences, "; ")));
  for (const std::string& name : property_.coverage.sizes) {
    if (params.has(name)) outcome.sizes[name] = params.integer(name);
  }
  if (result.skipped_because && !result.failure) return outcome;

  const std::vector<ExpectedFailure>& expected = options_.expected;
  if (!result.failure) {
    for (Index entry = 0; entry < std::ssize(expected); ++entry) {
      if (expected[entry].covers(property_.id, params)) outcome.entries.push_back(entry);
    }
  } else if (const ExpectedFailure* excuse = excuse_for(ran)) {
    outcome.excused_by = excuse->link;
    outcome.entries = {excuse - expected.data()};
  } else {
    outcome.finding = {property_.id, params, to_string(params), *result.failure};
  }
  return outcome;
}

const ExpectedFailure* Runner::excuse_for(const CaseRun& ran) const {
  const std::optional<Failure>& failure = ran.results.back().failure;
  const auto found = std::ranges::find_if(options_.expected, [&](const ExpectedFailure& entry) {
    const bool covers = entry.covers(property_.id, ran.params) ||
                        (property_.nests && entry.covers(ran.params.text("property"), ran.params));
    return failure && covers && entry.applies_to(implementations_.back()->declaration()) &&
           entry.excuses(*failure);
  });
  return found == options_.expected.end() ? nullptr : &*found;
}

Finding Runner::study(const Params& params, std::size_t side, Failure failure,
                      const std::function<bool(const CaseRun&)>& counts) const {
  Implementation& failing = *implementations_.at(side);
  const Params simplest =
      plan().shrink(params, failure, failing.spec(), [&](const Params& simpler) {
        const CaseRun ran = run(simpler);
        return counts(ran) ? ran.results[side].failure : std::nullopt;
      });
  Finding finding = investigate(property_, simplest, failure, failing, options_.trigger_budget);
  // Shrinking stops where a case barely fails, so the case as it was drawn must pass too.
  if (options_.trigger_budget.count() > 0 && may_be_rounding(finding))
    finding.passes_as = numerics_that_pass(property_, {simplest, params}, failing);
  return finding;
}

Finding Runner::study(const Params& params, const Failure& failure) const {
  return study(params, implementations_.size() - 1, failure,
               [&](const CaseRun& ran) { return excuse_for(ran) == nullptr; });
}

PropertyResult run_property(const Property& property, Implementation& implementation,
                            const RunOptions& options) {
  const Runner runner(property, {&implementation}, options);
  PropertyResult result = runner.empty_result();
  runner.run_until([&](const CaseRun& ran) {
    if (result.add(result.completed, runner.outcome_of(ran)) && !options.first_failure_only)
      result.findings.back() = runner.study(ran.params, result.findings.back().failure);
    return result.has_failed_enough() || (options.first_failure_only && result.failed > 0);
  });
  if (result.completed < result.planned)
    result.skips[kAlreadyFailed] = result.planned - result.completed;
  return result;
}

}  // namespace qc
