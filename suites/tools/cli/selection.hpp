#pragma once

#include <optional>
#include <string>
#include <vector>

#include "suites/harness/run/runner.hpp"
#include "suites/tools/cli/command.hpp"

namespace qc {

/// The options that say which cases to run, shared by the commands that generate them.
class Selection {
 public:
  std::vector<Option> options();

  /// These throw InputError.
  std::vector<const Property*> properties() const;
  RunOptions run_options() const;

  /// What an implementation is run with, unless options say otherwise.
  ImplementationSpec defaults() const;
  const std::string& tier() const { return tier_; }
  std::vector<std::filesystem::path> expected_files() const {
    return {expected_files_.begin(), expected_files_.end()};
  }
  const Words& names() const { return names_; }
  bool has_seed() const { return seed_.has_value(); }
  /// Whether an option was given that says how cases are drawn or excused.
  bool draws_cases() const;
  /// Whether --suite names the property or its suite, or was not given.
  bool includes(const std::string& property) const;

  /// Sets the finding's file. One that cannot be saved is still a failure, so this only warns.
  void save(Finding& finding, const ImplementationSpec& spec) const;

 private:
  Input input() const;
  Tier parsed_tier() const;

  std::vector<std::string> names_;
  std::string tier_ = "quick";
  std::optional<Index> seed_;
  std::optional<Index> cases_;
  std::string checkpoint_;
  std::string shapes_from_;
  std::vector<std::string> expected_files_;
  std::string save_directory_ = "quantcheck-failures";
};

}  // namespace qc
