#include "suites/harness/run/jobs/job.hpp"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <iterator>
#include <set>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "references/base/parallel.hpp"
#include "suites/harness/worker/implementation.hpp"
#include "suites/harness/worker/interruption.hpp"
#include "suites/harness/worker/process.hpp"
#include "suites/harness/worker/room.hpp"

namespace qc {
namespace {

/// The request to exit.
constexpr const char* kDismissal = "";
/// Longer than a job waits for its worker.
constexpr int kMillisecondsToExit = 35000;
constexpr std::chrono::seconds kTimeToCleanUp{3};
/// A case that is still running may add files while the folder is being removed.
constexpr int kAttemptsToRemove = 10;

/// The runner's ends of its jobs' sockets. A job sees the runner die only if no other holds its
/// end.
std::set<int> runner_ends;

/// Waits a while for those of the group that are this process's children. Were they just killed,
/// make would leave a half-written file, and ninja its compilers, which have groups of their own.
void ask_group_to_end(pid_t group) {
  ::kill(-group, SIGTERM);
  const auto deadline = std::chrono::steady_clock::now() + kTimeToCleanUp;
  while (::waitpid(-group, nullptr, WNOHANG) >= 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void clean_up_if_orphaned(const LineSocket& socket, const std::filesystem::path& scratch) {
  socket.await_closing(-1);
  // This process is in the group too, and now stands in for the runner.
  catch_interruptions();
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ask_group_to_end(::getpid());
  std::error_code error;
  for (int attempt = 0; attempt < kAttemptsToRemove; ++attempt)
    std::filesystem::remove_all(scratch, error);
  ::kill(-::getpid(), SIGKILL);
}

/// No exception may leave it, to unwind the copy of the runner's stack.
[[noreturn]] void serve(LineSocket socket, const std::filesystem::path& scratch,
                        const Job::Start& start) noexcept {
  for (const int end : runner_ends) ::close(end);
  ::prctl(PR_SET_NAME, "quantcheck-job");
  ::setenv("TMPDIR", scratch.c_str(), 1);
  std::thread watcher(clean_up_if_orphaned, std::cref(socket), scratch);
  for (const auto answer = start();;) {
    std::optional<std::string> request;
    while (!(request = socket.take_line())) {
      if (!socket.fill()) watcher.join();
    }
    if (*request == kDismissal) break;
    socket.send(answer(*request));
  }
  watcher.detach();
  std::exit(0);
}

constexpr int kMomentMilliseconds = 200;

}  // namespace

Job::Job(const Start& start) {
  // So that reap() can wait for a dead job's worker too.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  auto [ours, theirs] = LineSocket::connected_pair();
  socket_ = LineSocket(std::move(ours));
  runner_ends.insert(descriptor());
  std::fflush(nullptr);
  id_ = ::fork();
  if (id_ < 0) {
    runner_ends.erase(descriptor());
    throw std::system_error(errno, std::generic_category(), "starting a job");
  }
  // Both do this, since either may run first. A terminal's interrupt then reaches only the runner.
  ::setpgid(id_, id_);
  if (id_ == 0) serve(LineSocket(std::move(theirs)), scratch_.path(), start);
}

Job::~Job() {
  if (dismissed_) socket_.await_closing(kMillisecondsToExit);
  reap();
  runner_ends.erase(descriptor());
}

void Job::dismiss() {
  dismissed_ = !busy_;
  if (dismissed_) socket_.send(kDismissal);
}

void Job::send(const std::string& request) {
  socket_.send(request);
  busy_ = true;
}

std::optional<std::string> Job::receive() {
  if (!socket_.fill()) throw std::runtime_error("a job of quantcheck's own " + ending_of(reap()));
  std::optional<std::string> answer = socket_.take_line();
  if (answer) busy_ = false;
  return answer;
}

int Job::reap() {
  const pid_t id = std::exchange(id_, 0);
  if (id == 0) return 0;
  ::kill(id, SIGKILL);
  int status = 0;
  while (::waitpid(id, &status, 0) < 0 && errno == EINTR) continue;
  ask_group_to_end(id);
  ::kill(-id, SIGKILL);
  while (::waitpid(-id, nullptr, 0) > 0 || errno == EINTR) continue;
  return status;
}

JobPool::JobPool(Index most, Job::Start start)
    : most_(most), start_([most, start = std::move(start)] {
        set_reference_threads(std::max<Index>(1, usable_cores() / most));
        return start();
      }) {
  if (most > 1) share_room();
}

JobPool::~JobPool() {
  for (Job& job : jobs_) job.dismiss();
}

bool JobPool::has_idle_job() const {
  return !std::ranges::all_of(jobs_, &Job::busy);
}

bool JobPool::has_room() const {
  return has_idle_job() || size() < most_;
}

void JobPool::submit(const std::string& request) {
  const auto idle = std::ranges::find(jobs_, false, &Job::busy);
  (idle == jobs_.end() ? jobs_.emplace_back(start_) : *idle).send(request);
}

void JobPool::drop_last() {
  jobs_.pop_back();
  limit(size());
}

std::optional<std::string> JobPool::wait() {
  std::vector<pollfd> sockets;
  for (const Job& job : jobs_) sockets.push_back({job.descriptor(), POLLIN, 0});
  ::poll(sockets.data(), sockets.size(), kMomentMilliseconds);
  throw_if_interrupted();

  const auto ready =
      std::ranges::find_if(sockets, [](const pollfd& socket) { return socket.revents != 0; });
  if (ready == sockets.end()) return std::nullopt;
  // To the back of the line, so that quick jobs cannot keep another's answer waiting.
  jobs_.splice(jobs_.end(), jobs_, std::next(jobs_.begin(), ready - sockets.begin()));
  return jobs_.back().receive();
}

std::string write_answer(const std::function<Json()>& respond) {
  try {
    return compact(respond());
  } catch (const Unavailable& unavailable) {
    return compact(Json{{"unavailable", unavailable.what()}});
  } catch (const std::exception& error) {
    return compact(Json{{"error", error.what()}});
  }
}

JsonView read_answer(const std::string& line) {
  JsonView answer = JsonView::parse(line, "a job's answer");
  if (answer["unavailable"].present()) throw Unavailable(answer["unavailable"].text());
  if (answer["error"].present()) throw std::runtime_error(answer["error"].text());
  return answer;
}

}  // namespace qc
