// SIGINT and SIGTERM, as a request to stop that leaves nothing behind.
#pragma once

#include <stdexcept>

namespace qc {

class Interrupted : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// From now on, the two signals only make waits for other processes throw Interrupted.
void catch_interruptions();
void throw_if_interrupted();
/// Ends this process by the signal that was caught, if one was, so that a shell's loop stops too.
void pass_on_interruption();

}  // namespace qc
