#include "suites/tools/cli/progress_line.hpp"

#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace qc {
namespace {

constexpr Seconds kBetweenDrawings{0.2};
constexpr const char* kEraseLine = "\r\033[K";

bool is_dumb_terminal() {
  const char* kind = std::getenv("TERM");
  return kind != nullptr && std::string_view(kind) == "dumb";
}

}  // namespace

ProgressLine::ProgressLine() : on_terminal_(::isatty(STDERR_FILENO) != 0 && !is_dumb_terminal()) {}

void ProgressLine::show(const Progress& progress, const RunReport& report) {
  if (!on_terminal_ || (drawn_at_ && progress.elapsed - *drawn_at_ < kBetweenDrawings)) return;
  drawn_at_ = progress.elapsed;

  const RunTotals totals = report.totals();
  const auto seconds = static_cast<Index>(progress.elapsed.count());
  std::string line =
      fmt::format("{:3.0f}%  {}:{:02}  {} passed, {} failed", 100 * progress.share_done,
                  seconds / 60, seconds % 60, totals.passed, totals.failed);
  // A line that wraps cannot be erased.
  if (winsize window{}; ::ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0)
    line = line.substr(0, window.ws_col - 1);
  std::fputs((kEraseLine + line).c_str(), stderr);
}

void ProgressLine::erase() {
  if (drawn_at_) std::fputs(kEraseLine, stderr);
  drawn_at_.reset();
}

}  // namespace qc
