#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "references/base/json.hpp"
#include "suites/tools/compare/outcome.hpp"
#include "suites/tools/compare/pairing.hpp"

namespace qc::compare {

/// The files that --report names: a folder with report.html and report.json, or one page.
class Report {
 public:
  /// Removes an earlier report, so make one before the work starts. Throws InputError, and removes
  /// nothing, if a file would lie in a checkpoint, or replace anything but such a report.
  Report(const std::filesystem::path& path, const std::vector<std::filesystem::path>& inputs);

  /// `summary` is what --json prints.
  void write(const Json& summary, const Pairing& pairing,
             const std::vector<Outcome>& outcomes) const;

 private:
  std::filesystem::path page_;
  /// Empty for a page alone.
  std::filesystem::path json_;
};

}  // namespace qc::compare
