#include "suites/tools/cli/status_line.hpp"

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace qc {
namespace {

constexpr std::chrono::milliseconds kBetweenDrawings{200};
constexpr std::chrono::seconds kBetweenLogLines{5};
constexpr const char* kEraseLine = "\r\033[K";

bool can_redraw() {
  const char* kind = std::getenv("TERM");
  return ::isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

}  // namespace

StatusLine::StatusLine(Shown shown) : on_terminal_(can_redraw()), due_(start_) {
  if (on_terminal_) return;
  due_ = shown == Shown::kEverywhere ? start_ + kBetweenLogLines : Clock::time_point::max();
}

void StatusLine::erase() {
  if (!drawn_) return;
  std::fputs(kEraseLine, stderr);
  drawn_ = false;
  due_ = start_;
}

void StatusLine::show(double share_done, const std::function<std::string()>& detail) {
  const Clock::time_point now = Clock::now();
  if (now < due_) return;
  due_ = now + (on_terminal_ ? kBetweenDrawings : kBetweenLogLines);
  drawn_ = on_terminal_;

  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(now - start_).count();
  std::string line =
      fmt::format("{:3.0f}%  {}:{:02}  {}", 100 * share_done, seconds / 60, seconds % 60, detail());
  // A line that wraps cannot be erased.
  if (winsize window{}; ::ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0)
    line = line.substr(0, window.ws_col - 1);
  std::fputs((on_terminal_ ? kEraseLine + line : line + "\n").c_str(), stderr);
}

}  // namespace qc
