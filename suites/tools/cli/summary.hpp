#pragma once

#include <optional>
#include <string>
#include <vector>

#include "suites/harness/report/report_folder.hpp"
#include "suites/harness/report/run_report.hpp"
#include "suites/tools/cli/command.hpp"

namespace qc {

/// How `run` and `merge` end: with a summary, the files of --report, and an exit status.
class Summary {
 public:
  std::vector<Option> options();

  /// Takes the folder over, if one is named. Throws InputError.
  void prepare(const std::vector<std::filesystem::path>& inputs);
  ExitStatus deliver(const RunReport& report, const Output& output) const;

 private:
  std::string path_;
  std::optional<ReportFolder> folder_;
};

}  // namespace qc
