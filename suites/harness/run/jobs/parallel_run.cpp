#include "suites/harness/run/jobs/parallel_run.hpp"

#include <algorithm>
#include <exception>
#include <memory>
#include <utility>

#include "suites/harness/report/results_json.hpp"
#include "suites/harness/run/jobs/job.hpp"
#include "suites/harness/run/jobs/job_count.hpp"
#include "suites/harness/worker/interruption.hpp"

namespace qc {
namespace {

/// Workers start in waves of this many for each that is ready, so a short run starts few.
constexpr Index kGrowth = 3;

double share_of_plan(const RunReport& report, const Schedule& schedule) {
  Index completed = 0;
  for (const PropertyResult& result : report.properties) completed += result.completed;
  return static_cast<double>(completed) / static_cast<double>(std::max<Index>(schedule.size(), 1));
}

}  // namespace

ParallelRun::ParallelRun(Workload workload, const ParallelOptions& parallel)
    : workload_(std::move(workload)), parallel_(parallel) {
  const JobCount jobs(parallel.jobs, workload_.spec, workload_.options);
  pool_.emplace(jobs.most(), [this] {
    return std::bind_front(&CaseServer::answer, std::make_shared<CaseServer>(workload_));
  });
  try {
    // One worker starts before the others, so that an engine builds its caches only once.
    const JsonView answer = ask(plan_request(), "report");
    report_ = run_report_from(answer["report"]);
    pool_->limit(jobs.settled(answer["claims_gpu"].boolean()));
  } catch (const Interrupted& interrupted) {
    report_ = {.implementation = workload_.spec.name,
               .emulated = workload_.spec.emulate,
               .error = interrupted.what()};
  }
  report_.shard = parallel.shard;
  report_.named = workload_.options.named;
}

void ParallelRun::finish(const Observer& observer) {
  observer_ = observer;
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
  while (pool_->size() > 0 && !pool_->has_idle_job()) receive();
  pool_->submit(request);
  while (true) {
    if (std::optional<JsonView> answer = receive(); answer && (*answer)[member].present())
      return *answer;
  }
}

std::optional<JsonView> ParallelRun::receive() {
  const std::optional<std::string> line = pool_->wait();
  if (!line) return std::nullopt;
  JsonView answer = read_answer(*line);
  if (!answer["started"].present()) return answer;
  --starting_;
  if (!answer["started"].boolean()) {
    pool_->drop_last();
    // Once is enough, for a wave of workers that fail alike.
    if (const auto tell = std::exchange(observer_.not_started, {})) tell(answer["reason"].text());
  }
  return std::nullopt;
}

void ParallelRun::advance(Schedule& schedule) {
  while (pool_->has_idle_job()) {
    const std::optional<Task> task = schedule.next();
    if (!task) break;
    pool_->submit(request_for(*task));
  }
  // A new job gets no case until its worker is ready, so none waits for a slow import.
  while (pool_->has_room() && starting_ < kGrowth * (pool_->size() - starting_) &&
         schedule.has_next()) {
    pool_->submit(start_request());
    ++starting_;
  }
  const std::optional<JsonView> received = receive();
  if (!received) return;
  const JsonView& answer = *received;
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
    const JsonView answer = ask(witness_request(entry), "witness_passed");
    report_.entries[entry].witness_passed = answer["witness_passed"].boolean();
  }
}

}  // namespace qc
