// The known bugs of golden/bugs. docs/formats.md describes the format.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "generators/params.hpp"
#include "suites/harness/failure.hpp"

namespace qc {

struct BugRecord {
  /// A property that the bug makes fail, how, and a shrunk case on which it does.
  struct RedTest {
    std::string property;
    FailureKind kind;
    Params witness;
  };

  /// What QC_MUTANT names, and the record's file is named.
  std::string id;
  std::string title;
  std::string source;
  std::string cause;
  std::vector<RedTest> red;
};

BugRecord load_bug_record(const std::filesystem::path& file);
/// Those that come with quantcheck, in the order of their ids.
const std::vector<BugRecord>& known_bugs();

}  // namespace qc
