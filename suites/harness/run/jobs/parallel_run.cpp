#include "suites/harness/run/jobs/parallel_run.hpp"

#include <algorithm>
#include <exception>
#include <memory>
#include <utility>

#include "suites/harness/report/results_json.hpp"
#include "suites/harness/run/jobs/job.hpp"
#include "suites/harness/worker/interruption.hpp"

namespace qc {
namespace {

double share_of_plan(const RunReport& report, const Schedule& schedule) {
  Index completed = 0;
  for (const PropertyResult& result : report.properties) completed += result.completed;
  return static_cast<double>(completed) / static_cast<double>(std::max<Index>(schedule.size(), 1));
}

}  // namespace

ParallelRun::ParallelRun(Workload workload, const ParallelOptions& parallel)
    : workload_(std::move(workload)), parallel_(parallel) {
  pool_.emplace(parallel.jobs, [this] {
    return std::bind_front(&CaseServer::answer, std::make_shared<CaseServer>(workload_));
  });
  try {
    // One worker starts before the others, so that an engine builds its caches only once.
    report_ = run_report_from(ask(plan_request(), "report"));
  } catch (const Interrupted& interrupted) {
    report_ = {.implementation = workload_.spec.name,
               .emulated = workload_.spec.emulate,
               .error = interrupted.what()};
  }
  report_.shard = parallel.shard;
  report_.named = workload_.options.named;
}

void ParallelRun::finish(const Observer& observer) {
  Schedule schedule(report_, parallel_.duration.has_value());
  Index concluded = 0;
  const auto all_concluded = [&] {
    while (concluded < std::ssize(report_.properties) && schedule.conclude(concluded))
      observer.concluded(report_.properties[concluded++]);
    return concluded == std::ssize(report_.properties);
  };

  try {
    while (true) {
      const Seconds elapsed = std::chrono::steady_clock::now() - start_;
      if (parallel_.duration && elapsed >= *parallel_.duration) schedule.stop(kTimeUp);
      if (all_concluded()) break;
      observer.progressed({elapsed, parallel_.duration
                                        ? std::min(elapsed / *parallel_.duration, 1.0)
                                        : share_of_plan(report_, schedule)});
      advance(schedule);
    }
    try_witnesses();
  } catch (const Unavailable& unavailable) {
    report_.error = DeviceLost(unavailable.what()).what();
  } catch (const std::exception& error) {
    report_.error = error.what();
  }
  pool_.reset();
  schedule.abandon("the run ended early");
  all_concluded();
}

JsonView ParallelRun::ask(const std::string& request, const char* member) {
  // Any other answer is to a case of a property that has failed enough.
  while (!pool_->has_room()) pool_->wait();
  pool_->submit(request);
  while (true) {
    const std::optional<std::string> line = pool_->wait();
    if (JsonView answer = line ? read_answer(*line)[member] : JsonView(); answer.present())
      return answer;
  }
}

void ParallelRun::advance(Schedule& schedule) {
  while (pool_->has_room()) {
    const std::optional<Task> task = schedule.next();
    if (!task) break;
    pool_->submit(request_for(*task));
  }
  const std::optional<std::string> line = pool_->wait();
  if (!line) return;
  const JsonView answer = read_answer(*line);
  const Index property = answer["property"].integer();
  if (const JsonView finding = answer["finding"]; finding.present()) {
    schedule.record(property, finding_from(finding));
  } else {
    schedule.record(property, answer["index"].integer(), outcome_from(answer["outcome"]));
  }
}

void ParallelRun::try_witnesses() {
  for (Index entry = 0; entry < std::ssize(report_.entries); ++entry) {
    const auto& witness = workload_.options.expected[entry].witness;
    if (!witness) continue;
    const auto ran = std::ranges::find(report_.properties, witness->first, &PropertyResult::id);
    if (ran == report_.properties.end() || ran->passed + ran->judged() == 0) continue;
    report_.entries[entry].witness_passed = ask(witness_request(entry), "witness_passed").boolean();
  }
}

}  // namespace qc
