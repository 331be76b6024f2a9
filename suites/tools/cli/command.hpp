#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "references/base/json.hpp"
#include "suites/harness/contract/registered.hpp"
#include "suites/harness/run/bug_record.hpp"
#include "suites/harness/worker/implementation.hpp"

namespace qc {

enum class ExitStatus { kHeld = 0, kFailed = 1, kUnusable = 2, kNothingRan = 77 };

/// A flag, an option or a positional argument. Only main.cpp includes CLI11, which is slow to
/// compile; commands describe themselves with this.
struct Option {
  using Target = std::variant<bool*, std::string*, std::vector<std::string>*, std::optional<Index>*,
                              std::optional<double>*>;

  /// "--name VALUE", "--flag" or "POSITIONAL".
  std::string usage;
  Target target;
  std::string help;
  bool required = false;

  std::string name() const { return usage.substr(0, usage.find(' ')); }
};

std::vector<Option> joined(std::initializer_list<std::vector<Option>> groups);
/// For a command that has no use for the others of a shared group.
std::vector<Option> only(std::vector<Option> options, const std::set<std::string>& names);

/// The value of an option that counts something, if it was given. Throws InputError out of range.
std::optional<Index> checked_count(std::optional<Index> given, const char* option,
                                   std::optional<Index> most = std::nullopt);
/// For --jobs.
inline constexpr Index kMostJobs = 512;

/// Standard output: text as it comes, or with --json, one value at the end and nothing else.
class Output {
 public:
  explicit Output(bool as_json) : as_json_(as_json) {}

  void text(const std::string& lines) const;
  void json(const Json& value) const;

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
  /// They point into the command, and are filled before run().
  virtual std::vector<Option> options() = 0;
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

/// The options that say which implementation to run, and how.
class ImplementationOptions {
 public:
  std::vector<Option> options();
  /// `base` with the options given. Another --impl starts afresh.
  ImplementationSpec applied_to(ImplementationSpec base) const;
  /// The records of --bugs, or else our own.
  const std::vector<BugRecord>& bugs() const;
  bool has_own_bugs() const { return !bugs_folder_.empty(); }
  bool has_name() const { return !name_.empty(); }
  std::optional<double> timeout() const { return timeout_; }

 private:
  std::string name_;
  std::vector<std::string> mutants_;
  std::string bugs_folder_;
  /// Read from that folder when first asked for.
  mutable std::vector<BugRecord> own_bugs_;
  std::vector<std::string> settings_;
  std::string numerics_;
  std::optional<double> timeout_;
};

}  // namespace qc
