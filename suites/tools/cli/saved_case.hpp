#pragma once

#include <string>

#include "suites/harness/report/case_file.hpp"
#include "suites/tools/cli/command.hpp"

namespace qc {

/// The argument CASE, and the options that say what to run it on.
class CaseOptions {
 public:
  void add_to(CLI::App& app);
  /// For a command that shows the case's failure.
  void add_trigger_flag(CLI::App& app);

  /// Reads the file. Throws InputError, also if it names code to load and --impl does not. The
  /// command's name and its other arguments are for the line that would load it.
  void load(const std::string& command, const std::string& arguments = "");

  const std::string& file() const { return file_; }
  const Property& property() const { return *property_; }
  const Params& params() const { return saved_.params; }
  const ImplementationSpec& spec() const { return saved_.implementation; }

  CaseResult run(Implementation& implementation, const TrialOptions& options = {}) const;
  Finding finding_of(const Failure& failure, Implementation& implementation) const;

 private:
  std::string file_;
  ImplementationOptions implementation_;
  bool no_trigger_ = false;
  SavedCase saved_;
  const Property* property_ = nullptr;
};

}  // namespace qc
