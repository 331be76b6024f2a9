// What cases show, one by one and added up.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "generators/space/params.hpp"
#include "suites/harness/check/trial.hpp"

namespace qc {

/// A failure as it is shown to the user.
struct Finding {
  std::string property;
  Params params;
  /// The case in words.
  std::string description;
  Failure failure;
  /// The first stage that fails alone on this case, with its own message, if there is one.
  std::optional<std::pair<std::string, Failure>> stage;
  /// Where the case is saved, if it is, and the command that runs it again.
  std::filesystem::path file;
  std::string replay;
  /// How often this very case was run, and how often it failed.
  Index runs = 1;
  Index failing_runs = 1;
  /// Which parameters matter, in words, and the entry of expected failures that says the same.
  /// Empty and null if they were not varied.
  std::string trigger;
  Json entry;
  /// Looser numerics under which the case passes, if they were looked for and there are any.
  std::string passes_as;

  /// Whether both are failures of one kind in one operation, with one trigger and no other cause.
  bool repeats(const Finding& other) const;
};

/// A case's values of its suite's CoverageAxes. One that it lacks is empty.
using CoverageCell = std::pair<std::string, std::string>;

using Counts = std::map<std::string, Index>;

/// What one case adds to its property's result. With none of the three optionals, it passed.
struct CaseOutcome {
  std::optional<Finding> finding;
  /// The link of the entry that expects its failure.
  std::optional<std::string> excused_by;
  std::optional<std::string> skipped_because;
  Evidence evidence;
  /// Positions in RunOptions::expected: the entry that excused it, or those that it passed despite.
  std::vector<Index> entries;
  std::vector<std::string> edges;
  CoverageCell cell;
  /// Its values of CoverageAxes::sizes.
  Counts sizes;
};

/// Cases, by how they ended.
struct CellCounts {
  Index passed = 0;
  Index failed = 0;
  Index expected_failures = 0;
  /// Skipped, or refused outside the declaration.
  Index unchecked = 0;
};

struct PropertyResult {
  std::string id;
  /// The cases that the tier asks for, in all shards together, and those of them that ran.
  Index planned = 0;
  Index completed = 0;
  Index passed = 0;
  /// Of those passed, the ones that were refused outside the declaration.
  Index declined = 0;
  /// Its cases are a real model's, so a refusal leaves that model unchecked.
  bool real_model = false;
  Index failed = 0;
  /// Cases, by reason. A property that cannot run at all counts as one.
  Counts skips;
  Counts notes;
  /// The cases that reached each, whether or not they passed.
  Counts kernels;
  /// By the entry's link.
  Counts failed_as_expected;
  std::vector<std::pair<std::string, Index>> edge_counts;
  std::map<CoverageCell, CellCounts> coverage;
  /// The first failure of each kind.
  std::vector<Finding> findings;
  double worst_ratio = 0;
  /// Of each case that passed. See Comparison::median_slack.
  std::vector<double> slacks;
  /// One gain for each case that passed, in each group that it has outputs in.
  GainGroups gains;
  /// Of each size, in a case that was judged and passed.
  Counts largest;
  InstructionCounts instructions;

  /// Counts the property's case `index`. True if it has become the last of the findings.
  bool add(Index index, const CaseOutcome& outcome);
  /// Adds another shard's cases.
  void add(const PropertyResult& shard);

  /// More cases would tell nothing new.
  bool has_failed_enough() const;
  Index skipped() const;
  Index expected_failures() const;
  /// Cases whose results were judged: not skipped, and not refused outside the declaration.
  Index judged() const { return passed - declined + failed + expected_failures(); }
  /// Whether some case was judged, or was rightly refused where that is what the property tests.
  bool was_checked() const { return judged() > 0 || (declined > 0 && !real_model); }
  double median_slack() const;
  /// Edge classes that no case was in, though all that were planned ran and none failed.
  std::vector<std::string> missed_edges() const;
  /// What the test of gain has found, if no case failed by itself. Empty if nothing.
  std::string bias() const;

 private:
  bool has_finding(FailureKind kind) const;
};

/// Why the cases after has_failed_enough() are skipped.
inline constexpr const char* kAlreadyFailed = "the property had already failed";
/// Why the cases that --for did not reach are.
inline constexpr const char* kTimeUp = "the time was up";

}  // namespace qc
