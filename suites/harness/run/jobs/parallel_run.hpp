#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "suites/harness/run/jobs/case_server.hpp"
#include "suites/harness/run/jobs/job.hpp"
#include "suites/harness/worker/process.hpp"

namespace qc {

struct ParallelOptions {
  /// See JobCount for the default.
  std::optional<Index> jobs;
  RunShard shard;
  /// How long to go on starting cases, in place of ending with the plan.
  std::optional<Seconds> duration;
};

struct Progress {
  Seconds elapsed;
  /// Of the plan or of the time, from 0 to 1.
  double share_done;
};

/// A run whose cases are done by jobs. This process only hands them out and counts, so it can stop
/// at once, whatever a case is doing.
class ParallelRun {
 public:
  struct Observer {
    /// For each property, in order, when its result is final.
    std::function<void(PropertyResult&)> concluded;
    /// Several times a second at least.
    std::function<void(const Progress&)> progressed;
    /// With the reason, if a further worker cannot start. The run goes on without it.
    std::function<void(const std::string&)> not_started;
  };

  /// Starts the implementation and plans the cases, or throws what stopped that. After an
  /// interrupt there is still a report, with no properties.
  ParallelRun(Workload workload, const ParallelOptions& parallel);

  RunReport& report() { return report_; }
  /// What ends the run early, such as an interrupt or a lost device, becomes the report's error.
  void finish(const Observer& observer);

 private:
  /// Waits for the answer that has this member.
  JsonView ask(const std::string& request, const char* member);
  /// An answer, if one comes within a moment and is not to a request to start.
  std::optional<JsonView> receive();
  void advance(Schedule& schedule);
  void try_witnesses();

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Workload workload_;
  ParallelOptions parallel_;
  /// Gone when the run has finished, and every process with it.
  std::optional<JobPool> pool_;
  /// The jobs whose workers are not ready yet.
  Index starting_ = 0;
  Observer observer_;
  RunReport report_;
};

}  // namespace qc
