// What a job does, and what the runner asks of it. Requests and answers are lines of JSON.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "suites/harness/run/jobs/schedule.hpp"
#include "suites/harness/run/runner.hpp"

namespace qc {

/// What to run, and on what.
struct Workload {
  ImplementationSpec spec;
  std::vector<const Property*> properties;
  RunOptions options;
};

/// Answered by "report", a RunReport with the implementation, the plans and the entries, and by
/// "claims_gpu".
std::string plan_request();
/// Answered by "started" when the worker is ready, or is not and there is a "reason".
std::string start_request();
/// Answered by "property", and "index" and "outcome" or, for a study, "finding".
std::string request_for(const Task& task);
/// For a position in RunOptions::expected. Answered by "witness_passed".
std::string witness_request(Index entry);

/// Lives in a job. Its first request must be for the plan or to start.
class CaseServer {
 public:
  explicit CaseServer(const Workload& workload) : workload_(workload) {}

  std::string answer(const std::string& request);

 private:
  Json respond(const JsonView& request);
  Json start();
  RunReport plan();
  bool witness_passes(const ExpectedFailure& entry);
  const Runner& cases_of(Index property);

  const Workload& workload_;
  std::optional<Implementation> implementation_;
  std::map<Index, Runner> runs_;
};

}  // namespace qc
