#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>

#include <sys/types.h>

#include "references/base/files.hpp"
#include "references/base/json.hpp"
#include "suites/harness/worker/line_socket.hpp"

namespace qc {

/// A forked copy of this process, which answers one request at a time.
///
/// It has a process group and a temporary folder of its own, which its worker shares. Both end with
/// this object, or with this process if that is killed, so that nothing a case made is left behind.
class Job {
 public:
  /// Called in the copy, to make what lives there and answers.
  using Start = std::function<std::function<std::string(const std::string& request)>()>;

  /// This process must have only one thread.
  explicit Job(const Start& start);
  ~Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  bool busy() const { return busy_; }
  /// It becomes readable when receive() has something to do.
  int descriptor() const { return socket_.descriptor(); }

  void send(const std::string& request);
  /// The answer, if all of it has come. Throws std::runtime_error if the copy has died.
  std::optional<std::string> receive();
  /// Lets an idle job and its worker exit normally, before the destructor kills what is left.
  void dismiss();

 private:
  /// Kills the whole group, waits for it, and gives the copy's own wait status.
  int reap();

  TemporaryDirectory scratch_;
  LineSocket socket_;
  pid_t id_ = 0;
  bool busy_ = false;
  bool dismissed_ = false;
};

/// Up to a number of jobs, each started when it is first needed. They share the cores.
class JobPool {
 public:
  JobPool(Index most, Job::Start start);
  ~JobPool();
  JobPool(const JobPool&) = delete;
  JobPool& operator=(const JobPool&) = delete;

  Index size() const { return std::ssize(jobs_); }
  bool has_idle_job() const;
  bool has_room() const;
  /// There must be room. An idle job gets it, or else a new one.
  void submit(const std::string& request);
  /// Starts no more jobs than this.
  void limit(Index most) { most_ = most; }
  /// Ends the job whose answer wait() gave last, and starts no other.
  void drop_last();
  /// An answer, if one comes within a moment. Throws Interrupted, and what Job::receive does.
  std::optional<std::string> wait();

 private:
  Index most_;
  Job::Start start_;
  std::list<Job> jobs_;
};

// A job's answer is one line of JSON. It carries an exception from the job to the runner.

/// The object that `respond` gives, or what it throws.
std::string write_answer(const std::function<Json()>& respond);

/// Throws what the job has caught in place of answering: Unavailable, or else std::runtime_error.
JsonView read_answer(const std::string& line);

}  // namespace qc
