#include "suites/tools/mutation/source/mutant_runner.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/run/runner.hpp"
#include "suites/harness/worker/emulation.hpp"

namespace qc {
namespace {

/// A call hangs if it takes this much longer than the slowest unmutated case.
constexpr double kSlowdown = 5;
constexpr double kSpareSeconds = 5;

bool includes(const MutationPlan::Check& check, const Property& property) {
  return check.suites.empty() || std::ranges::any_of(check.suites, [&](const std::string& name) {
           return selects(name, property.id);
         });
}

ImplementationSpec with_options(ImplementationSpec spec, const Settings& options) {
  for (const auto& [name, value] : options) spec.options[name] = value;
  return spec;
}

MutantResult result_of(const Failure& failure, const std::string& test) {
  using enum MutantResult::Status;
  const std::string_view message = failure.what();
  return {
      failure.kind == FailureKind::kCrash  ? kCrashed
      : failure.kind == FailureKind::kHang ? kTimedOut
                                           : kKilled,
      test,
      fmt::format("{}: {}", kFailureNames(failure.kind), message.substr(0, message.find('\n')))};
}

}  // namespace

MutantRunner::MutantRunner(const std::set<const MutationPlan::Target*>& targets,
                           const ImplementationSpec& unmutated, const GateOptions& options) {
  std::map<const MutationPlan::Check*, std::vector<std::size_t>> runs_of;
  for (const MutationPlan::Target* target : targets) {
    for (const MutationPlan::Check& check : target->checks) {
      for (const Property* property : options.properties) {
        if (includes(check, *property)) runs_of[&check].push_back(run_for(property, check));
      }
    }
  }
  const auto run_one = [&](Index task) {
    const Run& run = runs_[task];
    RunOptions run_options = options.run;
    if (run.check->cases) run_options.cases = run.check->cases;
    Implementation implementation(with_options(unmutated, run.check->options));
    return run_unmutated(*run.property, implementation, run_options).to_json();
  };
  in_jobs(std::ssize(runs_), options.jobs, run_one, [&](Index task, const JsonView& result) {
    runs_[task].green = GreenCases::from_json(result);
  });

  std::map<std::string, bool> was_checked;
  InterpreterUse interpreter;
  for (const Run& run : runs_) {
    add_to(interpreter.executed, run.green.instructions);
    was_checked[run.property->id] |= !run.green.passed.empty();
    timeout_seconds_ =
        std::max(timeout_seconds_, kSlowdown * run.green.slowest_seconds + kSpareSeconds);
  }
  require_checked(options.run.named, was_checked);
  if (!unmutated.emulate.empty()) interpreter.require_checked();
  timeout_seconds_ = options.mutant_timeout_seconds.value_or(timeout_seconds_);
  for (const MutationPlan::Target* target : targets) {
    for (const MutationPlan::Check& check : target->checks)
      std::ranges::copy(in_turns(runs_of[&check]), std::back_inserter(order_[target]));
    if (order_[target].empty())
      throw Unavailable("no case can judge the mutants of " + target->files.front());
  }
}

Index MutantRunner::green_cases() const {
  Index count = 0;
  for (const Run& run : runs_) count += std::ssize(run.green.passed);
  return count;
}

MutantResult MutantRunner::judge(const MutationPlan::Target& target, TreeCopy& copy) {
  ImplementationSpec mutated = copy.implementation();
  mutated.timeout_seconds = timeout_seconds_;
  std::vector<Case>& cases = order_.at(&target);
  std::map<Settings, Implementation> started;
  InterpreterUse interpreter;
  for (auto next = cases.begin(); next != cases.end(); ++next) {
    const Property& property = *next->run->property;
    const Settings& options = next->run->check->options;
    std::optional<Failure> failure;
    try {
      Implementation& implementation =
          started.try_emplace(options, with_options(mutated, options)).first->second;
      const CaseResult result = run_case(property, *next->params, implementation);
      interpreter.add_skips(result.skipped_because);
      failure = result.failure;
    } catch (const InputError& error) {
      // The unmutated build started, and answered this very case.
      failure.emplace(FailureKind::kCrash, "", error.what());
    } catch (const Unavailable& refusal) {
      // The mutant may be in the test for a device, or the device may be gone.
      started.clear();
      copy.build_original();
      const Implementation original(with_options(copy.implementation(), options));
      failure.emplace(FailureKind::kRefused, "", refusal.what());
    }
    if (!failure || failure->kind == FailureKind::kWeakCase) continue;
    std::rotate(cases.begin(), next, next + 1);
    return result_of(*failure, property.id);
  }
  // A case that the interpreter could not run might have killed it.
  if (!interpreter.limits.empty()) interpreter.require_checked();
  return {MutantResult::Status::kSurvived};
}

std::size_t MutantRunner::run_for(const Property* property, const MutationPlan::Check& check) {
  const auto found = std::ranges::find_if(runs_, [&](const Run& run) {
    return run.property == property && run.check->options == check.options &&
           run.check->cases == check.cases;
  });
  if (found != runs_.end()) return found - runs_.begin();
  runs_.push_back({property, &check});
  return runs_.size() - 1;
}

/// The first case of each run, then the second of each, and so on.
std::vector<MutantRunner::Case> MutantRunner::in_turns(const std::vector<std::size_t>& runs) const {
  std::vector<Case> cases;
  for (const std::size_t index : runs) {
    for (const Params& params : runs_[index].green.passed)
      cases.push_back({&runs_[index], &params});
  }
  std::ranges::stable_sort(
      cases, {}, [](const Case& each) { return each.params - each.run->green.passed.data(); });
  return cases;
}

}  // namespace qc
