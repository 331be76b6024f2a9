#pragma once

#include <chrono>
#include <functional>
#include <string>

namespace qc {

/// Says on standard error how far long work has come. On a terminal it is one line, which is drawn
/// over itself and erased at the end. A log gets a whole line now and then, so short work leaves
/// none.
class StatusLine {
 public:
  enum class Shown { kEverywhere, kOnTerminalOnly };

  explicit StatusLine(Shown shown = Shown::kEverywhere);
  ~StatusLine() { erase(); }
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;

  /// Call it as often as you like. `detail` is asked for only when a line is due.
  void show(double share_done, const std::function<std::string()>& detail);
  /// Call it before printing anything else. The next show() then draws at once.
  void erase();

 private:
  using Clock = std::chrono::steady_clock;

  bool on_terminal_;
  Clock::time_point start_ = Clock::now();
  /// When the next line is due, and whether one stands on the terminal.
  Clock::time_point due_;
  bool drawn_ = false;
};

}  // namespace qc
