#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "suites/harness/contract/call.hpp"
#include "suites/harness/contract/declaration.hpp"
#include "suites/harness/worker/large_cases.hpp"

namespace qc {

/// How `replay --debug` runs a worker: on this process's terminal, and for as long as it takes.
struct Debugging {
  /// Where the case's files are kept.
  std::filesystem::path folder;
  /// The descriptor that the worker gets as its standard output.
  int output;
};

/// Which implementation to run, and how. Saved cases hold one.
struct ImplementationSpec {
  /// As --impl takes it.
  std::string name = "builtin";
  /// Known bugs to switch on.
  std::vector<std::string> mutants;
  /// From --set.
  Settings options;
  /// Variables added to the worker's environment.
  Settings environment;
  /// Replaces the declared preset, unless empty.
  std::string numerics;
  /// For one call.
  double timeout_seconds = 30;
  /// From --sanitize.
  bool sanitize = false;
  /// The AMD architecture as which the interpreter runs its kernels, unless empty.
  std::string emulate;
  /// The start of a shell command that runs the worker. A saved case never holds it.
  std::string wrap;
  std::optional<Debugging> debugging;
};

/// Thrown when an implementation says that it cannot run on this machine.
class Unavailable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A fault of the machine, and so neither a failed check nor a skip.
class DeviceLost : public std::runtime_error {
 public:
  explicit DeviceLost(const std::string& sign)
      : std::runtime_error("the device was lost, which is no failed check: " + sign) {}
};

/// An implementation under test, in a worker process that is replaced when it can't be trusted.
class Implementation {
 public:
  /// Throws InputError if it cannot be started, or Unavailable.
  explicit Implementation(ImplementationSpec spec);
  ~Implementation();
  Implementation(const Implementation&) = delete;
  Implementation& operator=(const Implementation&) = delete;

  const ImplementationSpec& spec() const { return spec_; }
  const Declaration& declaration() const { return declaration_; }
  /// Replaces the declared numerics. Throws InputError for words that numerics_named() lacks.
  void judge_by(const std::string& numerics);
  /// The same, only while `steps` run.
  void with_numerics(const std::string& numerics, const std::function<void()>& steps);

  /// Throws Failure unless the operation succeeds, writes all its outputs and touches nothing else.
  /// Throws Skip at a limit of the interpreter. The attribute "schedule" also decides whether rows
  /// are padded.
  Reply invoke(const Call& call);
  /// Begins a large case, and frees what earlier ones have left. Throws InputError if the machine
  /// has no room for it.
  void make_room(const Room& needed);
  /// The same, with the result of `make`, unless the last large case has kept that under the key.
  std::shared_ptr<const void> reuse_or_make(const std::string& key, const Room& needed,
                                            const LargeCases::Make& make);
  /// Ends a case, and frees what load operations kept. Throws Failure.
  void release_all();
  /// The next call gets a new worker, unless starting one is dear, as with an engine or a card.
  void replace_worker_if_cheap();

 private:
  struct Worker;
  void start();
  Reply exchange(const Call& call);
  void release_state();
  void empty_arena();

  ImplementationSpec spec_;
  Declaration declaration_;
  /// It outlives the worker, which may have its files open.
  LargeCases large_cases_;
  std::unique_ptr<Worker> worker_;
};

}  // namespace qc
