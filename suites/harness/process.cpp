#include "suites/harness/process.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "suites/harness/failure.hpp"
#include "suites/harness/protocol.hpp"

namespace qc {
namespace {

constexpr off_t kLogTailBytes = 2000;

/// Moves a new descriptor above the numbers that the child's are to take.
Descriptor set_aside(int created) {
  const Descriptor original(created);
  Descriptor moved(created < 0 ? -1
                               : ::fcntl(created, F_DUPFD_CLOEXEC, protocol::kArenaDescriptor + 1));
  if (moved.number() < 0)
    throw std::system_error(errno, std::generic_category(), "starting a worker");
  return moved;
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

}  // namespace

Process::Process(std::vector<std::string> command, const Settings& environment)
    : arena_(set_aside(::memfd_create("quantcheck-arena", 0))),
      log_(set_aside(::memfd_create("quantcheck-log", 0))) {
  std::array ends{-1, -1};
  ::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
  socket_ = set_aside(ends[0]);
  const Descriptor child_end = set_aside(ends[1]);
  ::fcntl(log_.number(), F_SETFL, O_APPEND);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_adddup2(&actions, log_.number(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, log_.number(), STDERR_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, child_end.number(), protocol::kSocketDescriptor);
  ::posix_spawn_file_actions_adddup2(&actions, arena_.number(), protocol::kArenaDescriptor);
  std::vector<std::string> variables = environment_with(environment);
  const int error = ::posix_spawnp(&id_, command.front().c_str(), &actions, nullptr,
                                   pointers_to(command).data(), pointers_to(variables).data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw InputError(command.front(), fmt::format("cannot be started: {}", std::strerror(error)));
}

Process::~Process() {
  reap();
}

void Process::send(const std::string& line) {
  std::ignore = ::ftruncate(log_.number(), 0);
  const std::string message = line + "\n";
  for (std::string_view rest = message; !rest.empty();) {
    const ssize_t sent = ::send(socket_.number(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;  // The process is gone, as receive() will report.
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

std::string Process::receive(Seconds timeout, const std::string& operation) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (unread_.find('\n') == std::string::npos) {
    const Seconds left = deadline - std::chrono::steady_clock::now();
    if (left.count() <= 0) {
      reap();
      throw Failure(FailureKind::kHang, operation,
                    fmt::format("gave no answer in {:g} s{}", timeout.count(), printed()));
    }
    pollfd waiting{socket_.number(), POLLIN, 0};
    if (::poll(&waiting, 1, static_cast<int>(std::min(left.count(), 1.0) * 1000) + 1) <= 0)
      continue;

    std::array<char, 1 << 16> chunk;
    const ssize_t count = ::recv(socket_.number(), chunk.data(), chunk.size(), 0);
    if (count > 0) {
      unread_.append(chunk.data(), count);
    } else if (count == 0 || errno != EINTR) {
      const std::string ending = reap();
      throw Failure(FailureKind::kCrash, operation, ending + printed());
    }
  }
  std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return line;
}

std::string Process::reap() {
  if (id_ == 0) return {};
  // A process that is already exiting keeps its own status.
  ::kill(id_, SIGKILL);
  int status = 0;
  while (::waitpid(id_, &status, 0) < 0 && errno == EINTR) continue;
  id_ = 0;
  if (WIFEXITED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  return fmt::format("died of signal {} ({})", WTERMSIG(status), ::strsignal(WTERMSIG(status)));
}

std::string Process::printed() const {
  const off_t size = ::lseek(log_.number(), 0, SEEK_END);
  std::string tail(std::clamp<off_t>(size, 0, kLogTailBytes), ' ');
  std::ignore = ::pread(log_.number(), tail.data(), tail.size(), size - std::ssize(tail));
  tail.erase(tail.find_last_not_of(" \n") + 1);
  return tail.empty() ? "" : ", after printing:\n" + tail;
}

}  // namespace qc
