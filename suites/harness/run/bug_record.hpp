// The known bugs of golden/bugs. docs/formats.md describes the format.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "generators/space/case_space.hpp"
#include "suites/harness/check/failure.hpp"
#include "suites/harness/contract/declaration.hpp"

namespace qc {

struct BugRecord {
  /// A property that the bug makes fail, how, and a shrunk case on which it does.
  struct RedTest {
    std::string property;
    FailureKind kind;
    Params witness;
    /// The lowest in which it fails.
    Tier tier = Tier::kQuick;
    /// Where it can fail: values of the declared `backend`, and globs for `architecture`. An empty
    /// list means anywhere.
    Words backends;
    Words architectures;

    bool can_fail_on(const Declaration& declaration) const;
  };

  /// What QC_MUTANT names, and the record's file is named.
  std::string id;
  std::string title;
  /// Such as "zero-point". golden/bug.schema.json lists those of our own catalogue.
  std::string kind;
  std::string source;
  std::string cause;
  std::vector<RedTest> red;
  std::filesystem::path file;

  /// With only the tests that can fail on that implementation, which may be none.
  BugRecord as_seen_on(const Declaration& declaration) const;
};

BugRecord load_bug_record(const std::filesystem::path& file);
/// The records in a folder, in the order of their ids. Throws InputError if there are none.
std::vector<BugRecord> load_bug_records(const std::filesystem::path& folder);
/// Those that come with quantcheck.
const std::vector<BugRecord>& known_bugs();

}  // namespace qc
