// What both kinds of mutation run share.
#pragma once

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "suites/harness/run/case_plan.hpp"

namespace qc {

struct GateOptions {
  std::vector<const Property*> properties;
  RunOptions run;
  Index jobs = 1;
  std::function<void(const std::string&)> print;
  /// For one call of a source mutant, in place of a multiple of the slowest unmutated case.
  std::optional<double> mutant_timeout_seconds;
};

/// Thrown when a case fails with no mutant, so that a failure with one would show nothing.
class RedBaseline : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct GreenCases {
  static GreenCases from_json(const JsonView& object);
  Json to_json() const;

  /// Neither skipped, nor failed as expected.
  std::vector<Params> passed;
  double slowest_seconds = 0;
  InstructionCounts instructions;
};

/// Runs a property with no mutant. Throws RedBaseline.
GreenCases run_unmutated(const Property& property, Implementation& implementation,
                         const RunOptions& options);

/// Does tasks 0 to count - 1 in forked copies of this process, and gives each result to `done` in
/// this one. Throws what a task has thrown, or Interrupted.
void in_jobs(Index count, Index jobs, const std::function<Json(Index)>& task,
             const std::function<void(Index, const JsonView&)>& done);

}  // namespace qc
