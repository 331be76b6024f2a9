// What a command is, and the options that several of them take.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "references/base/json.hpp"
#include "suites/harness/contract/registered.hpp"
#include "suites/harness/run/bug_record.hpp"
#include "suites/harness/run/runner.hpp"

namespace qc {

enum class ExitStatus { kHeld = 0, kFailed = 1, kUnusable = 2, kNothingRan = 77 };

/// For a command that has no use for some options of a shared group.
void remove_options(CLI::App& app, const Words& names);
/// Accepts a value that counts something.
CLI::Validator count_up_to(Index most = 1'000'000'000);
/// `what` is done so many at a time, such as "Cases".
void add_jobs_option(CLI::App& app, std::optional<Index>& jobs, const std::string& what);

/// Standard output: text as it comes, or with --json, one value at the end and nothing else.
class Output {
 public:
  explicit Output(bool as_json) : as_json_(as_json) {}

  void text(const std::string& lines) const;
  void json(const Json& value) const;
  bool is_json() const { return as_json_; }

 private:
  bool as_json_;
};

class Command {
 public:
  struct Help {
    std::string name;
    std::string summary;
    std::vector<std::string> examples;
  };

  virtual ~Command() = default;
  virtual Help help() const = 0;
  /// They are parsed into the command's members before run().
  virtual void add_options(CLI::App& app) = 0;
  /// An InputError exits 2.
  virtual ExitStatus run(const Output& output) = 0;
};

using RegisteredCommand = Registered<std::unique_ptr<Command> (*)()>;

template <class Concrete>
std::unique_ptr<Command> make_command() {
  return std::make_unique<Concrete>();
}

/// Throws InputError for a value of --impl that is neither a path nor a known name.
void require_implementation(const std::string& name);

/// The object, with the member that says so if the implementation was emulated.
Json marked_if_emulated(Json object, const ImplementationSpec& spec);

/// The options that say which implementation to run, and how.
class ImplementationOptions {
 public:
  void add_to(CLI::App& app);
  /// `base` with the options given. Another --impl starts afresh, but on the same machine:
  /// it keeps the time-out and the emulated architecture.
  ImplementationSpec applied_to(ImplementationSpec base) const;
  /// The records of --bugs, or else our own.
  const std::vector<BugRecord>& bugs() const;
  bool has_own_bugs() const { return !bugs_folder_.empty(); }
  bool has_name() const { return !name_.empty(); }
  std::optional<double> timeout() const { return timeout_; }

 private:
  void apply_emulation(ImplementationSpec& spec) const;

  std::string name_;
  std::vector<std::string> mutants_;
  std::string bugs_folder_;
  /// Read from that folder when first asked for.
  mutable std::vector<BugRecord> own_bugs_;
  std::vector<std::string> settings_;
  std::string numerics_;
  std::optional<double> timeout_;
  bool sanitize_ = false;
  std::string emulate_;
  std::string wrap_;
};

/// The options that say which cases to run, shared by the commands that generate them.
class Selection {
 public:
  void add_to(CLI::App& app);

  /// These throw InputError.
  std::vector<const Property*> properties() const;
  RunOptions run_options() const;

  /// What these cases are run on. For generated ones, this also limits its threads.
  ImplementationSpec implementation(const ImplementationOptions& options) const;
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
