// Runs a kernel over a grid.
#pragma once

#include <array>
#include <span>

#include "interpreter/machine/program.hpp"

namespace interpreter {

using Size3 = std::array<u32, 3>;

struct Launch {
  /// In workgroups, and in threads.
  Size3 grid, block;
  u32 dynamic_lds_bytes = 0;
  /// The kernel's own arguments: a pointer to each, or else all of them, laid out.
  void** parameters = nullptr;
  std::span<const u8> arguments;
  /// A workgroup that executes more is a hang.
  u64 instruction_limit = 0;
};

/// Returns when every workgroup has ended. Throws a Stop.
void run(Program& program, const Launch& launch, GlobalMemory& global);

}  // namespace interpreter
