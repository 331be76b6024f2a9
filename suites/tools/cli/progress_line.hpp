#pragma once

#include <optional>

#include "suites/harness/run/jobs/parallel_run.hpp"

namespace qc {

/// One line on standard error that is drawn over itself, if that is a terminal. A log never has it.
class ProgressLine {
 public:
  ProgressLine();

  void show(const Progress& progress, const RunReport& report);
  /// Call it before printing anything else.
  void erase();

 private:
  bool on_terminal_;
  /// When the line that stands there was drawn.
  std::optional<Seconds> drawn_at_;
};

}  // namespace qc
