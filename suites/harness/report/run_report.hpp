#pragma once

#include <string>
#include <vector>

#include "references/base/json.hpp"
#include "suites/harness/report/results.hpp"
#include "suites/harness/run/run_shard.hpp"
#include "suites/harness/worker/emulation.hpp"

namespace qc {

enum class Verdict { kPassed, kFailed, kIncomplete, kNothingChecked };

/// What a run has seen of one entry of --expect.
struct EntryStatus {
  std::string link;
  /// The entry's last day, if that is past.
  std::string expired_on;
  /// The entry applies to this implementation and has no witness, so its cases tell if it is stale.
  bool judged_by_cases = false;
  bool witness_passed = false;
  Index passed = 0;
  Index failed = 0;
};

struct RunTotals {
  Index passed = 0;
  Index failed = 0;
  Index skipped = 0;
  Index expected_failures = 0;
  Index missed_edges = 0;
  /// Properties that fail the test of gain.
  Index biased = 0;
  Index judged = 0;
};

/// All that a run, or one shard of it, has found so far.
struct RunReport {
  /// Of quantcheck.
  std::string release;
  std::string implementation;
  /// The architecture of --emulate, or nothing.
  std::string emulated;
  std::string tier;
  Index seed = 0;
  RunShard shard;
  /// See RunOptions::named.
  Words named;
  /// See Declaration::withdrawn().
  Settings withdrawn;
  /// Those that the implementation declares it may choose.
  Words kernels;
  std::vector<PropertyResult> properties;
  std::vector<EntryStatus> entries;
  /// Why the run did not reach its end, if it did not. This is never a failed check.
  std::string error;

  RunTotals totals() const;
  /// The cases that reached each kernel. One that is declared and was not reached has 0.
  Counts kernel_counts() const;
  InterpreterUse interpreter_use() const;
  /// A complaint for each entry that should no longer be there.
  std::vector<std::string> stale_entries() const;
  /// A complaint for each thing that was asked for and not judged.
  Words unchecked() const;
  /// A failure outweighs an error, so that retrying on errors never retries it away.
  Verdict verdict() const;
};

/// docs/reports.md describes the members.
Json to_json(const RunReport& report);
/// Throws InputError.
RunReport run_report_from(const JsonView& document);

}  // namespace qc
