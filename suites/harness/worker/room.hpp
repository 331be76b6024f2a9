// The memory and the disk that a case may use.
#pragma once

#include <filesystem>

#include "suites/harness/contract/declaration.hpp"

namespace qc {

/// What a case needs, in bytes.
struct Room {
  Index memory = 0;
  /// Under the temporary directory.
  Index disk = 0;

  /// Smaller cases are taken to fit.
  bool is_large() const { return memory + disk >= Index{128} << 20; }
};

/// The bytes that can be allocated without swapping, within the limits of this process's cgroup and
/// of those above it. `root` has /proc and /sys under it.
Index free_memory(const std::filesystem::path& root = "/");

/// Throws InputError, which says what is needed and what is free, unless the machine has the room.
void require_room(const Room& needed);

/// Whether the implementation's work and data take this machine's cores and memory.
bool runs_on_cpu(const Declaration& declaration);

/// From now on, this process and those that it forks have one Turn between them.
void share_room();
bool room_is_shared();

/// The right to fill the machine. It waits until no other process that shares the room has one.
class Turn {
 public:
  Turn();
  ~Turn();
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
};

}  // namespace qc
