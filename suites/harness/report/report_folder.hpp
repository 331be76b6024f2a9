#pragma once

#include <filesystem>
#include <vector>

#include "references/base/json.hpp"

namespace qc {

inline constexpr const char* kReportFormat = "quantcheck-report";
inline constexpr Index kReportVersion = 1;
inline constexpr const char* kReportJsonName = "report.json";
inline constexpr const char* kStrykerName = "stryker.json";

/// The folder that --report names.
class ReportFolder {
 public:
  /// Creates it, and removes an earlier report, which would pass for this one if the run were
  /// killed. So make one before the work starts. Throws InputError, and removes nothing, if a
  /// report's name there is one of the command's `inputs`, or a file that is no report of ours.
  ReportFolder(std::filesystem::path path, const std::vector<std::filesystem::path>& inputs,
               bool with_stryker = false);

  /// Writes a report of `run` or of `mutate` as JSON, and the JUnit XML and the HTML that follow
  /// from it, each whole or not at all. It sets "format" and "version". Throws InputError.
  void write(Json report) const;

 private:
  std::filesystem::path path_;
};

}  // namespace qc
