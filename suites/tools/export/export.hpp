// `quantcheck export`: a case as a test that needs no quantcheck. docs/fix-a-bug.md describes it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "suites/harness/check/property.hpp"
#include "suites/harness/report/results.hpp"

namespace qc {

struct ExportedTest {
  std::filesystem::path test;
  /// Empty unless the implementation is a C plug-in.
  std::filesystem::path googletest;
  std::filesystem::path report;
  /// The shell command that runs the test.
  std::string command;
  /// All the files that the test consists of.
  std::vector<std::filesystem::path> files;
};

/// `finding` is the case's failure, if it has one. Throws InputError, with nothing written, if a
/// file in `folder` would be replaced.
ExportedTest export_test(const Property& property, const Params& params,
                         Implementation& implementation, const std::optional<Finding>& finding,
                         const std::filesystem::path& folder);

}  // namespace qc
