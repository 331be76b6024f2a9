#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "suites/harness/case_plan.hpp"

namespace qc {

/// How one case ended. With neither a failure nor a reason to skip, it passed.
struct CaseResult {
  std::optional<Failure> failure;
  std::optional<std::string> skipped_because;
  Evidence evidence;
};

CaseResult run_case(const Property& property, const Params& params, Implementation& implementation,
                    bool explain = false);

/// A failure as it is shown to the user.
struct Finding {
  std::string property;
  Params params;
  /// The case in words.
  std::string description;
  Failure failure;
  /// The first stage that fails alone on this case, with its own message, if there is one.
  std::optional<std::pair<std::string, Failure>> stage;
  /// Where the case is saved, if it is.
  std::filesystem::path file;
};

/// Runs a case that failed once more, to find its cause and its stage among `properties`.
Finding investigate(const Property& property, const Params& params, const Failure& failure,
                    std::span<const Property> properties, Implementation& implementation);

struct PropertyResult {
  std::string id;
  Index passed = 0;
  /// Of those passed, the ones that were refused outside the declaration.
  Index declined = 0;
  Index failed = 0;
  /// Cases, by reason. A property that cannot run at all counts as one.
  std::map<std::string, Index> skips;
  std::map<std::string, Index> notes;
  /// These point into the run's options.
  std::map<const ExpectedFailure*, Index> failed_as_expected;
  std::set<const ExpectedFailure*> passed_despite;
  std::vector<std::pair<std::string, Index>> edge_counts;
  /// The first failure of each kind, shrunk.
  std::vector<Finding> findings;
  double worst_ratio = 0;
  /// Of each case that passed. See Comparison::median_slack.
  std::vector<double> slacks;

  Index skipped() const;
  Index expected_failures() const;
  /// Edge classes that no case was in, though all cases ran.
  std::vector<std::string> missed_edges() const;
};

/// `properties` are those of the property's suite.
PropertyResult run_property(const Property& property, std::span<const Property> properties,
                            Implementation& implementation, const RunOptions& options);

}  // namespace qc
