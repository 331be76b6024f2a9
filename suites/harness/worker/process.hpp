#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include <sys/types.h>

#include "references/base/files.hpp"
#include "suites/harness/contract/declaration.hpp"
#include "suites/harness/worker/line_socket.hpp"

namespace qc {

using Seconds = std::chrono::duration<double>;

/// "exited with status 3", from a status that waitpid gave.
std::string ending_of(int wait_status);

struct ShellResult {
  bool succeeded;
  /// Standard output and error together.
  std::string printed;
};

/// Throws InputError if a signal ends the command, since that says nothing about its input.
ShellResult run_shell(const std::string& command, const std::filesystem::path& directory);

/// A worker process, with the descriptors of protocol.hpp. It ends with this object.
class Process {
 public:
  struct Options {
    /// Once it has been told to exit, before it is killed.
    Seconds time_to_exit;
    /// If given, it shares this process's standard input and error, and has this as its output.
    std::optional<int> output;
  };

  /// `environment` adds to this process's own. Throws InputError if the program cannot be started.
  Process(std::vector<std::string> command, const Settings& environment, const Options& options);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  int arena_descriptor() const { return arena_.number(); }
  /// What it has used so far.
  Seconds processor_time() const;

  /// Also forgets what the process has printed so far.
  void send(const std::string& line);
  /// The next line. Throws Failure, a crash or a hang, with the end of what the process printed;
  /// or Interrupted.
  std::string receive(Seconds timeout, const std::string& operation);

 private:
  /// Kills the process if it still runs, and says how it ended.
  std::string reap();
  std::string printed() const;

  pid_t id_ = 0;
  LineSocket socket_;
  Descriptor arena_;
  Descriptor log_;
  Seconds time_to_exit_;
  bool idle_ = false;
};

}  // namespace qc
