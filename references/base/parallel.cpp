#include "references/base/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include <sched.h>

#include "references/base/cgroup.hpp"

namespace qc {
namespace {

/// A few milliseconds of multiply-adds.
constexpr Index kLeastCostOfThread = Index{1} << 24;
/// More parts even out the threads' loads, but each prepares its inputs anew.
constexpr Index kPartsPerThread = 2;

std::atomic<Index> most_threads = usable_cores();
std::atomic<Index> busy_threads = 0;
thread_local bool in_task = false;

/// The calling thread, and as many more of those wanted as other callers have left free.
class ThreadShare {
 public:
  explicit ThreadShare(Index wanted) {
    Index busy = busy_threads;
    do {
      count_ = std::max<Index>(1, std::min(wanted, most_threads - busy));
    } while (!busy_threads.compare_exchange_weak(busy, busy + count_));
  }
  ~ThreadShare() { busy_threads -= count_; }
  ThreadShare(const ThreadShare&) = delete;
  ThreadShare& operator=(const ThreadShare&) = delete;

  Index count() const { return count_; }

 private:
  Index count_ = 1;
};

void run_on_threads(Index threads, Index tasks, const std::function<void(Index)>& task) {
  std::atomic<Index> next = 0;
  std::mutex failure_mutex;
  std::pair<Index, std::exception_ptr> first_failure{tasks, nullptr};
  const auto work = [&] {
    const bool was_in_task = std::exchange(in_task, true);
    for (Index number = next++; number < tasks; number = next++) {
      try {
        task(number);
      } catch (...) {
        next = tasks;
        const std::scoped_lock lock(failure_mutex);
        if (number < first_failure.first) first_failure = {number, std::current_exception()};
      }
    }
    in_task = was_in_task;
  };
  std::vector<std::jthread> helpers;
  try {
    while (std::ssize(helpers) + 1 < std::min(threads, tasks)) helpers.emplace_back(work);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // Under a limit on threads or memory, those that started do all the work.
  }
  work();
  helpers.clear();
  if (first_failure.second) std::rethrow_exception(first_failure.second);
}

void run_parts(Index threads, const WorkGrid& work, const std::function<void(Index, Range)>& task) {
  // The columns of one item cost alike, so they need no evening out.
  const Index wanted =
      threads == 1 || work.items == 1 ? threads : ceil_div(kPartsPerThread * threads, work.items);
  const Index even = std::min(ceil_div(work.cols, wanted), work.widest);
  const Index width = ceil_div(even, work.unit) * work.unit;
  const Index parts = ceil_div(work.cols, width);
  run_on_threads(threads, work.items * parts, [&](Index number) {
    const Index first = number % parts * width;
    task(number / parts, {first, std::min(width, work.cols - first)});
  });
}

}  // namespace

Index usable_cores() {
  cpu_set_t allowed;
  const Index cores = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0
                          ? CPU_COUNT(&allowed)
                          : std::max<Index>(1, std::thread::hardware_concurrency());
  return std::min(cores, processor_quota().value_or(cores));
}

void set_reference_threads(Index count) {
  most_threads = count;
}

void in_parallel(const WorkGrid& work, const std::function<void(Index, Range)>& task) {
  if (work.items == 0 || work.cols == 0) return;
  if (in_task) {
    run_parts(1, work, task);
  } else {
    run_parts(ThreadShare(work.cost / kLeastCostOfThread).count(), work, task);
  }
}

}  // namespace qc
