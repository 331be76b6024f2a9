#include "suites/harness/worker/interruption.hpp"

#include <atomic>
#include <csignal>
#include <cstdio>

namespace qc {
namespace {

std::atomic<int> caught = 0;

}  // namespace

void catch_interruptions() {
  for (const int signal : {SIGINT, SIGTERM})
    std::signal(signal, [](int number) { caught = number; });
}

void throw_if_interrupted() {
  if (caught != 0)
    throw Interrupted(caught == SIGINT ? "interrupted by SIGINT" : "interrupted by SIGTERM");
}

void pass_on_interruption() {
  if (caught == 0) return;
  std::fflush(nullptr);
  std::signal(caught, SIG_DFL);
  std::raise(caught);
}

}  // namespace qc
