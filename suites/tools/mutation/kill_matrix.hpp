// Which tests catch which known bugs, on generated cases and without the stored witnesses.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "suites/harness/run/bug_record.hpp"
#include "suites/harness/worker/emulation.hpp"
#include "suites/tools/mutation/gate.hpp"

namespace qc {

struct KillMatrix {
  /// kMissed: the bug's record names the test, which did not fail as the record says.
  enum class Cell { kPassed, kKilled, kMissed };

  struct Row {
    const BugRecord* bug;
    /// By property. One that neither reaches the hook nor is named by the record has none.
    std::map<std::string, Cell> cells;
    bool reached = false;

    bool killed() const;
  };

  /// The properties that judged a case of the unmutated run.
  std::vector<std::string> tests;
  std::vector<Row> rows;
  /// Every hook that the unmutated run reached.
  std::set<std::string> hooks;
  /// Of the cases with no bug on.
  InterpreterUse interpreter;
};

inline constexpr EnumNames<KillMatrix::Cell, 3> kCellNames("cell", "passed", "killed", "missed");

/// Whether a run with these options includes a test that the bug's record names.
bool is_in_scope(const BugRecord& bug, const GateOptions& options);

std::vector<const Property*> tests_named_by(const std::vector<const BugRecord*>& bugs,
                                            std::vector<const Property*> among);

/// Runs `implementation` unmutated, then with each bug. Throws RedBaseline. `covering` is the
/// catalogue if every test must kill one of its bugs, and otherwise empty.
KillMatrix run_known_bugs(const std::vector<const BugRecord*>& bugs,
                          const ImplementationSpec& implementation, const GateOptions& options,
                          std::span<const BugRecord> covering);

/// Survivors, named tests that stayed green, and hooks that were not reached or have no record.
std::vector<std::string> problems_with_bugs(const KillMatrix& matrix,
                                            std::span<const BugRecord> catalogue);
/// Tests that killed nothing, and that no record outside the matrix names.
std::vector<std::string> problems_with_tests(const KillMatrix& matrix,
                                             std::span<const BugRecord> catalogue);

/// One table for each suite, with a legend.
std::string to_text(const KillMatrix& matrix);
Json to_json(const KillMatrix& matrix, const std::vector<std::string>& problems);

}  // namespace qc
