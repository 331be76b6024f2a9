// The waves that share LDS and a barrier. They take turns, so a run is the same every time.
#pragma once

#include <vector>

#include "interpreter/machine/dispatch.hpp"

namespace interpreter {

class Workgroup {
 public:
  enum class Status {
    kEnded,
    /// It has come back to an earlier state, so only another workgroup's write can free it.
    kSpinning,
    /// It has written nothing for a while, so it may be waiting for another workgroup.
    kQuiet,
  };

  explicit Workgroup(const Dispatch& dispatch);

  void start(const Size3& id);

  /// Runs until it ends or waits. Throws a Stop, or UnwrittenRead, after which it can go on.
  Status run(u64 instruction_limit);

  Lds& lds() { return lds_; }
  u64 instructions() const { return clock_; }

  /// A Stop that names this workgroup, and the instruction at `pc`.
  Stop stop_at(u64 pc, qc_interpreter_stop kind, const std::string& message) const;
  [[noreturn]] void hang(const std::string& reason) const;

 private:
  bool gives_way();
  bool take_turns();
  void take_turn(Wave& wave);
  void release_barrier();
  u64 fingerprint() const;

  const Dispatch* dispatch_;
  Size3 id_{};
  std::vector<Wave> waves_;
  Lds lds_;
  u64 clock_ = 0;
  bool slept_ = false, gave_way_ = false;
};

/// Ends a workgroup that has thrown UnwrittenRead, and faults if what it writes for the host
/// depends on the unwritten bytes. Says whether it ended: it cannot while it waits for another.
bool finish_with_unwritten_lds(Workgroup& workgroup, const Dispatch& dispatch);

}  // namespace interpreter
