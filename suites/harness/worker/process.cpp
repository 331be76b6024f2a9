#include "suites/harness/worker/process.hpp"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <ctime>
#include <fstream>
#include <map>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "suites/harness/check/failure.hpp"
#include "suites/harness/worker/interruption.hpp"
#include "suites/harness/worker/protocol.hpp"

namespace qc {
namespace {

/// So much of each end of a worker's output is shown.
constexpr off_t kLogEndBytes = 1200;

/// Moves a new descriptor above the numbers that the child's are to take.
Descriptor set_aside(const Descriptor& created) {
  Descriptor moved(created.number() < 0 ? -1
                                        : ::fcntl(created.number(), F_DUPFD_CLOEXEC,
                                                  protocol::kArenaDescriptor + 1));
  if (moved.number() < 0)
    throw std::system_error(errno, std::generic_category(), "starting a worker");
  return moved;
}

Descriptor memory_file(const char* name) {
  return set_aside(Descriptor(::memfd_create(name, MFD_CLOEXEC)));
}

std::vector<std::string> environment_with(const Settings& additions) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!additions.contains(text.substr(0, text.find('=')))) entries.emplace_back(text);
  }
  for (const auto& [name, value] : additions) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

/// Our descriptors, by the number that each has in a child.
using Descriptors = std::map<int, int>;

Descriptors printing_to(const Descriptor& log) {
  ::fcntl(log.number(), F_SETFL, O_APPEND);
  return {{STDOUT_FILENO, log.number()}, {STDERR_FILENO, log.number()}};
}

/// Starts a program. It has no standard input unless that is given.
pid_t spawn(std::vector<std::string> command, const Settings& environment,
            const Descriptors& given) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  if (!given.contains(STDIN_FILENO))
    ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (const auto& [number, ours] : given)
    ::posix_spawn_file_actions_adddup2(&actions, ours, number);
  std::vector<std::string> variables = environment_with(environment);
  pid_t id = 0;
  const int error = ::posix_spawnp(&id, command.front().c_str(), &actions, nullptr,
                                   pointers_to(command).data(), pointers_to(variables).data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw InputError(command.front(), fmt::format("cannot be started: {}", std::strerror(error)));
  return id;
}

int wait_for(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

off_t size_of(const Descriptor& log) {
  return std::max<off_t>(::lseek(log.number(), 0, SEEK_END), 0);
}

std::string part_of(const Descriptor& log, off_t first, off_t bytes) {
  std::string text(bytes, ' ');
  std::ignore = ::pread(log.number(), text.data(), text.size(), first);
  return text;
}

/// How long a process has been ready to run, and has waited for a core.
Seconds time_without_core(pid_t id) {
  Index running = 0;
  Index waiting = 0;
  std::ifstream(fmt::format("/proc/{}/schedstat", id)) >> running >> waiting;
  return std::chrono::nanoseconds(waiting);
}

/// Gives up after a while, and leaves the child to be reaped.
void await_exit(pid_t child, Seconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  siginfo_t ended{};
  while (::waitid(P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == 0 &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

std::string ending_of(int wait_status) {
  if (WIFEXITED(wait_status)) return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  return fmt::format("died of signal {} ({})", signal, ::strsignal(signal));
}

ShellResult run_shell(const std::string& command, const std::filesystem::path& directory) {
  // A pipe would break when this process is killed, and end a build before it has cleaned up.
  const Descriptor log = memory_file("quantcheck-shell");
  const int status =
      wait_for(spawn({"/bin/sh", "-c", "cd \"$1\" || exit; shift\n" + command, "sh", directory}, {},
                     printing_to(log)));
  if (WIFSIGNALED(status))
    throw InputError(fmt::format("`{}` died of signal {}", command, WTERMSIG(status)));
  return {status == 0, part_of(log, 0, size_of(log))};
}

Process::Process(std::vector<std::string> command, const Settings& environment,
                 const Options& options)
    : arena_(memory_file("quantcheck-arena")),
      log_(memory_file("quantcheck-log")),
      time_to_exit_(options.time_to_exit) {
  auto [ours, theirs] = LineSocket::connected_pair();
  socket_ = LineSocket(std::move(ours));
  const Descriptor child_end = set_aside(theirs);
  Descriptors given =
      options.output ? Descriptors{{STDIN_FILENO, STDIN_FILENO}, {STDOUT_FILENO, *options.output}}
                     : printing_to(log_);
  given[protocol::kSocketDescriptor] = child_end.number();
  given[protocol::kArenaDescriptor] = arena_.number();
  id_ = spawn(std::move(command), environment, given);
}

Process::~Process() {
  if (idle_) {
    ::shutdown(socket_.descriptor(), SHUT_WR);
    await_exit(id_, time_to_exit_);
  }
  reap();
}

Seconds Process::processor_time() const {
  timespec used{};
  if (clockid_t clock = 0; ::clock_getcpuclockid(id_, &clock) == 0) ::clock_gettime(clock, &used);
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

void Process::send(const std::string& line) {
  std::ignore = ::ftruncate(log_.number(), 0);
  socket_.send(line);
  idle_ = false;
}

std::string Process::receive(Seconds timeout, const std::string& operation) {
  // The clock stops while others have the cores, so that a busy machine does not look like a hang.
  const auto now = [&] { return std::chrono::steady_clock::now() - time_without_core(id_); };
  const auto deadline = now() + timeout;
  idle_ = false;
  while (true) {
    if (std::optional<std::string> line = socket_.take_line()) {
      idle_ = true;
      return *std::move(line);
    }
    const Seconds left = deadline - now();
    if (left.count() <= 0) {
      reap();
      throw Failure(FailureKind::kHang, operation,
                    fmt::format("gave no answer in {:g} s{}", timeout.count(), printed()));
    }
    pollfd waiting{socket_.descriptor(), POLLIN, 0};
    const int ready = ::poll(&waiting, 1, static_cast<int>(std::min(left.count(), 1.0) * 1000) + 1);
    // A terminal's interrupt also ends the worker, and that is no crash.
    throw_if_interrupted();
    if (ready > 0 && !socket_.fill()) {
      const std::string ending = reap();
      throw Failure(FailureKind::kCrash, operation, ending + printed());
    }
  }
}

std::string Process::reap() {
  if (id_ == 0) return {};
  // A process that is already exiting keeps its own status.
  ::kill(id_, SIGKILL);
  return ending_of(wait_for(std::exchange(id_, 0)));
}

std::string Process::printed() const {
  // A sanitizer's report comes first, and a traceback's cause last.
  const off_t size = size_of(log_);
  std::string text = size <= 2 * kLogEndBytes
                         ? part_of(log_, 0, size)
                         : part_of(log_, 0, kLogEndBytes) + "\n[...]\n" +
                               part_of(log_, size - kLogEndBytes, kLogEndBytes);
  text.erase(text.find_last_not_of(" \n") + 1);
  return text.empty() ? "" : ", after printing:\n" + text;
}

}  // namespace qc
