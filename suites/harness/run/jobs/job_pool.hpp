#pragma once

#include <list>
#include <optional>
#include <string>

#include "suites/harness/run/jobs/job.hpp"

namespace qc {

/// Up to a number of jobs, each started when it is first needed. They share the cores.
class JobPool {
 public:
  JobPool(Index most, Job::Start start);
  ~JobPool();
  JobPool(const JobPool&) = delete;
  JobPool& operator=(const JobPool&) = delete;

  bool has_room() const;
  /// There must be room.
  void submit(const std::string& request);
  /// An answer, if one comes within a moment. Throws Interrupted, and what Job::receive does.
  std::optional<std::string> wait();

 private:
  Index most_;
  Job::Start start_;
  std::list<Job> jobs_;
};

}  // namespace qc
