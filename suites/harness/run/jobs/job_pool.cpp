#include "suites/harness/run/jobs/job_pool.hpp"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include <poll.h>

#include "references/base/parallel.hpp"
#include "suites/harness/worker/interruption.hpp"

namespace qc {
namespace {

constexpr int kMomentMilliseconds = 200;

}  // namespace

JobPool::JobPool(Index most, Job::Start start)
    : most_(most), start_([most, start = std::move(start)] {
        set_reference_threads(std::max<Index>(1, usable_cores() / most));
        return start();
      }) {}

JobPool::~JobPool() {
  for (Job& job : jobs_) job.dismiss();
}

bool JobPool::has_room() const {
  return std::ranges::count_if(jobs_, &Job::busy) < most_;
}

void JobPool::submit(const std::string& request) {
  const auto idle = std::ranges::find(jobs_, false, &Job::busy);
  (idle == jobs_.end() ? jobs_.emplace_back(start_) : *idle).send(request);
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

}  // namespace qc
